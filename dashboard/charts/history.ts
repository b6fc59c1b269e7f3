import { get, type SetupChange, type StatsPoint, type StatsQuery, type StatsSeries } from "../state/api.js";

export interface History extends StatsSeries {
  /** Deploys and changes of config in the period, newest first. */
  changes: SetupChange[];
}

export interface Line {
  label: string;
  tone: "bad" | "warn" | "busy" | "plain";
  /** `beside` is a dashed line on a scale of its own. */
  shape: "bars" | "line" | "beside";
  value(point: StatsPoint): number | null | undefined;
  /** Default: a count. */
  format?(value: number): string;
}

export async function loadHistory(query: StatsQuery): Promise<History> {
  const series = await get("stats/series", query);
  return { ...series, changes: (await get("changes", { since: series.since })).items };
}

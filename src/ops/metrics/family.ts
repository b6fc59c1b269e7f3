import { type Histogram, sizeOf, timeOf } from "../../features/stats/histogram.js";

export type Labels = Record<string, string>;

/** A null value leaves the series out. */
export type Series = [labels: Labels, value: number | null];

/** One metric with its series, in the form that prom-client's registries exchange. */
export interface Family {
  name: string;
  help: string;
  type: "gauge" | "counter" | "histogram";
  values: { metricName?: string; labels: Labels; value: number }[];
}

const PREFIX = "jobwarden_";
const BOUNDS_SECONDS = [0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3_600];

export function gauge(name: string, help: string, series: readonly Series[] | number | null): Family {
  const listed: readonly Series[] = series === null || typeof series === "number" ? [[{}, series]] : series;
  const values = listed.flatMap(([labels, value]) => (value === null ? [] : { labels, value }));
  return { name: PREFIX + name, help, type: "gauge", values };
}

export function counter(name: string, help: string, series: readonly Series[] | number): Family {
  return { ...gauge(name, help, series), type: "counter" };
}

/** Each time counts as the middle of its stored bin, which is within 5 % of it. */
export function histogram(name: string, help: string, series: readonly [Labels, Histogram][]): Family {
  const values = series.flatMap(([labels, bins]) => {
    const times = Object.entries(bins).map(([bin, count]) => ({ ms: timeOf(Number(bin)), count }));
    const upTo = (bound: number) => times.reduce((sum, { ms, count }) => (ms <= bound * 1000 ? sum + count : sum), 0);
    const part = (suffix: string, value: number, le?: string) => {
      return { metricName: `${PREFIX}${name}_${suffix}`, labels: le ? { ...labels, le } : labels, value };
    };
    return [
      ...BOUNDS_SECONDS.map((bound) => part("bucket", upTo(bound), String(bound))),
      part("bucket", sizeOf(bins), "+Inf"),
      part("sum", times.reduce((sum, { ms, count }) => sum + ms * count, 0) / 1000),
      part("count", sizeOf(bins)),
    ];
  });
  return { name: PREFIX + name, help, type: "histogram", values };
}

/** A thing that has never happened is at 0, so that `time() - x > limit` fires for it too. */
export function epochSeconds(time: string | number | null): number {
  return new Date(time ?? 0).getTime() / 1000;
}

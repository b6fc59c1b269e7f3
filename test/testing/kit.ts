import { onTestFinished } from "vitest";
import type { Config, JobView } from "../../src/index.js";
import { createTestWarden, type TestWarden, type TestWardenOptions } from "../../src/testing/index.js";

export const START = "2030-01-07T00:00:00.000Z";

export async function kit(config: Config, options?: TestWardenOptions): Promise<TestWarden> {
  const warden = await createTestWarden(config, { now: START, ...options });
  onTestFinished(() => warden.close());
  return warden;
}

export function secondsIn(time: string | Date | null): number {
  return (new Date(time ?? Number.NaN).getTime() - Date.parse(START)) / 1000;
}

/** Each attempt's outcome, and the seconds at which it started and ended. */
export async function history(warden: TestWarden, id: string) {
  const { attempts } = (await warden.getJob(id)) as JobView;
  return attempts.map(({ outcome, startedAt, endedAt }) => [outcome, secondsIn(startedAt), secondsIn(endedAt)]);
}

export function alertsOf(warden: TestWarden) {
  return warden.alerts.map(({ type, data, timestamp }) => [type, data.rule, secondsIn(timestamp)]);
}

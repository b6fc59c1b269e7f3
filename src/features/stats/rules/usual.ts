import { groupBy } from "../../../base/collections.js";
import { DAY, HOUR } from "../../../base/duration.js";
import { type Bucket, type BucketSpan, mergeJobs, startOf } from "../buckets.js";
import { percentileMs } from "../histogram.js";
import { attemptsOf, type Usual } from "./facts.js";

const DAYS = 14;
const ENOUGH_JOBS = 100;
const ENOUGH_IN_HOURS = 20;

/** The whole days before today, and on each of them the hours around this time. Today may be the trouble itself. */
export function usualSpans(now: number): { days: BucketSpan; hours: BucketSpan[] } {
  const today = startOf(now, DAY);
  const hours = Array.from({ length: DAYS }, (_, index) => {
    const at = startOf(now, HOUR) - (index + 1) * DAY;
    return { width: HOUR, from: at - HOUR, to: at + 2 * HOUR };
  });
  return { days: { width: DAY, from: today - DAYS * DAY, to: today }, hours };
}

/** By name. A single day may be only its last minutes, so a usual duration needs two. */
export function usualByName(days: readonly Bucket<"job">[], hours: readonly Bucket<"job">[]): [string, Usual][] {
  const hoursByName = groupBy(hours, ({ name }) => name);
  return [...groupBy(days, ({ name }) => name)].map(([name, own]) => {
    const whole = mergeJobs(own.map(({ body }) => body));
    const around = mergeJobs(hoursByName.get(name)?.map(({ body }) => body) ?? []);
    const known = [whole, ...(around.succeeded >= ENOUGH_IN_HOURS ? [around] : [])];
    const p95Ms = Math.max(...known.map(({ duration }) => percentileMs(duration, 0.95) ?? 0));
    const usual = {
      failureShare: attemptsOf(whole) >= ENOUGH_JOBS ? whole.failed / attemptsOf(whole) : null,
      p95Ms: own.length >= 2 && whole.succeeded >= ENOUGH_JOBS ? p95Ms : null,
    };
    return [name, usual];
  });
}

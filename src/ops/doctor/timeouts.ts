import { formatDuration } from "../../base/duration.js";
import { counted } from "../../base/phrases.js";
import { writeDuration } from "../export/written.js";
import { jobsOf } from "./config.js";
import type { DoctorFinding, Facts } from "./facts.js";

export const LARGEST_SAMPLE = 1_000;
const SMALLEST_SAMPLE = 30;
const OUTLIER_FACTOR = 3;
/** A quicker job gets the timeouts of one this slow, so that a pause of its process or its database trips none. */
const QUICKEST_MS = 5_000;
const ROUND_STEPS = [3_600_000, 1_800_000, 600_000, 300_000, 60_000, 30_000, 10_000, 5_000, 1_000];

interface TimeoutProposal {
  /** The runs that count, and those left out for taking over three times the 95th percentile. */
  runs: number;
  outliers: number;
  slowestMs: number;
  softMs: number;
  hardMs: number;
}

/** Soft is 1.5 to 2 times the slowest normal run, and hard 3 to 5 times. Null with too few runs. */
export function proposeTimeouts(durations: readonly number[]): TimeoutProposal | null {
  if (durations.length < SMALLEST_SAMPLE) return null;
  const sorted = durations.toSorted((a, b) => a - b);
  const p95 = sorted[Math.ceil(sorted.length * 0.95) - 1] ?? 0;
  const normal = sorted.filter((ms) => ms <= OUTLIER_FACTOR * Math.max(p95, 1));
  const slowestMs = normal.at(-1) ?? 0;
  const baseMs = Math.max(slowestMs, QUICKEST_MS);
  return {
    runs: normal.length,
    outliers: sorted.length - normal.length,
    slowestMs,
    softMs: roundestBetween(1.5 * baseMs, 2 * baseMs),
    hardMs: roundestBetween(3 * baseMs, 5 * baseMs),
  };
}

function roundestBetween(lowMs: number, highMs: number): number {
  return ROUND_STEPS.map((step) => highMs - (highMs % step)).find((ms) => ms >= lowMs) ?? highMs;
}

export function checkTimeouts(facts: Facts): DoctorFinding[] {
  return jobsOf(facts).flatMap(({ name, timeouts }): DoctorFinding[] => {
    const proposal = proposeTimeouts(facts.stored?.durations.get(name) ?? []);
    if (!proposal) return [];
    const { runs, outliers, slowestMs, softMs, hardMs } = proposal;
    const within = (ms: number | null, low: number, high: number) =>
      ms !== null && ms >= low * slowestMs && ms <= high * Math.max(slowestMs, QUICKEST_MS);
    if (within(timeouts.softMs, 1.5, 2) && within(timeouts.hardMs, 3, 5)) return [];
    const tight = timeouts.hardMs < 1.5 * slowestMs;
    const soft = timeouts.softMs === null ? "not set" : formatDuration(timeouts.softMs);
    const problem =
      `The slowest of ${counted(runs, "normal run")} of "${name}" took ${formatDuration(slowestMs)}` +
      `${outliers > 0 ? ` (${counted(outliers, "outlier")} left out)` : ""}. ` +
      `Its soft timeout is ${soft} and its hard one ${formatDuration(timeouts.hardMs)}` +
      `${tight ? ", so a slightly slower run is aborted" : ""}.`;
    // defineJob refuses a progress timeout that is set beyond the hard one.
    const progress = timeouts.progressMs > hardMs ? ", and keep progress unset or below that" : "";
    const fix = `Set timeouts: { soft: "${writeDuration(softMs)}", hard: "${writeDuration(hardMs)}" }${progress}.`;
    return [{ check: "timeouts", severity: tight ? "warning" : "advice", subjects: [name], problem, fix }];
  });
}

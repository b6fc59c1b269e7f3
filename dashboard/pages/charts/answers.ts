import type { History } from "../../charts/history.js";
import type { JobFigures, JobTypeStats } from "../../state/api.js";
import { briefTime, counted, duration, number, percent } from "../../text/format.js";

/** A stretch stands out when failures come this many times as fast in it as outside it. */
const STANDS_OUT = 3;
const FEWEST_FAILURES = 3;
const SUSPECT_WITHIN_MS = 3_600_000;

const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);

export const failuresOf = ({ failedAttempts, lostAttempts }: JobFigures) => failedAttempts + lostAttempts;

export function areDeadLettersRising({ points, stepMs }: History): string {
  const counts = points.map(({ jobs }) => jobs.deadLetters);
  if (sum(counts) === 0) return "No. There were none in this period.";
  const half = Math.max(1, Math.floor(counts.length / 2));
  const later = sum(counts.slice(-half));
  const earlier = sum(counts.slice(0, -half));
  const verdict =
    later > earlier * 1.25 ? "Yes." : later < earlier * 0.75 ? "No, they are falling." : "They are about level.";
  return `${verdict} ${number(later)} in the last ${duration(half * stepMs)}, against ${number(earlier)} in the time before.`;
}

/** `types` has the one with the most failures first. */
export function whichJobDrivesRetries(types: JobTypeStats[]): string {
  const [top] = types;
  if (!top) return "None. No attempt failed in this period.";
  const total = sum(types.map(failuresOf));
  return `${top.name}, with ${number(failuresOf(top))} of ${counted(total, "failed attempt")} (${percent(failuresOf(top) / total)}).`;
}

export function whenDidItStart({ points, stepMs, changes }: History): string {
  const counts = points.map(({ jobs }) => failuresOf(jobs));
  const total = sum(counts);
  if (total === 0) return "No attempt failed in this period.";
  const { from, to } = worstStretch(counts);
  const [inside, length] = [sum(counts.slice(from, to)), to - from];
  const rateOutside = (total - inside) / Math.max(1, counts.length - length);
  const start = points[from];
  if (!start || inside < FEWEST_FAILURES || inside / length < STANDS_OUT * rateOutside) {
    return `No moment stands out: ${counted(total, "failed attempt")} in this period.`;
  }
  if (from === 0) return "Failures were already high when this period began. Choose a longer one.";
  const at = Date.parse(start.at);
  const suspect = changes.find(
    (change) => Date.parse(change.at) < at + stepMs && Date.parse(change.at) >= at - SUSPECT_WITHIN_MS,
  );
  const cause = suspect ? ` There was a deploy or change on ${briefTime(suspect.at)}: ${suspect.description}.` : "";
  return `Failures rose around ${briefTime(at)}.${cause}`;
}

/** The run of steps that lies furthest above the average, all its steps together. `to` is past its end. */
function worstStretch(counts: number[]): { from: number; to: number } {
  const mean = sum(counts) / counts.length;
  let best = { from: 0, to: 0, excess: 0 };
  let [from, excess] = [0, 0];
  counts.forEach((count, index) => {
    if (excess <= 0) [from, excess] = [index, 0];
    excess += count - mean;
    if (excess > best.excess) best = { from, to: index + 1, excess };
  });
  return best;
}

import { TICK_MS } from "../mix.js";
import { groupBy } from "./group-by.js";

/** Each tick makes one job, or is on record with why it did not. */
export function* checkTicks({ recorded, jobs, jobsById, ticks, calmSince }) {
  let next = ticks[0]?.at ?? 0;
  for (const { at, last, count, job, skipped, missed } of ticks) {
    const time = new Date(at).toISOString();
    if (at !== next) yield { text: `The tick at ${time} follows ${at > next ? "a gap" : "itself"}.` };
    if (last !== at + (count - 1) * TICK_MS) yield { text: `The record at ${time} counts its ticks wrongly.` };
    if (job && !jobsById.has(job)) yield { text: `The tick at ${time} made job ${job}, which is lost.` };
    if (!job && !skipped && !missed) yield { text: `The tick at ${time} has no job and no cause.`, mayHeal: true };
    if (at <= calmSince && jobsById.get(job)?.state === "unfinished") {
      yield { text: `The job of the tick at ${time} has not ended.`, mayHeal: true };
    }
    next = last + TICK_MS;
  }
  if (next <= calmSince) yield { text: "The schedule has stopped.", mayHeal: true };

  const runs = recorded("started").filter(({ name }) => name === "tick");
  for (const [time, own] of groupBy(runs, ({ tick }) => tick)) {
    const ids = new Set(own.map(({ job }) => job));
    if (ids.size > 1) yield { text: `The tick at ${time} ran as the jobs ${[...ids]}.` };
  }
  const known = new Set(ticks.map(({ job }) => job));
  const newest = Math.max(...ticks.map(({ job }) => Number(job)));
  for (const { id, name, state } of jobs) {
    // A job that never started is cancelled when its tick is dropped.
    if (name === "tick" && Number(id) < newest && state !== "cancelled" && !known.has(id)) {
      yield { text: `Job ${id} belongs to no tick.` };
    }
  }
}

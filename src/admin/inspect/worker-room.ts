import { type LimitRules, queuePolicyOf } from "../../engine/claim/limits/limits.js";
import { freeRoom, slotsFor, totalSlots } from "../../engine/claim/slots.js";
import type { JobType, Load } from "./limit-holds.js";

/** A live worker, and one job name that it runs. */
export interface Handler {
  worker: string;
  slots: number;
  name: string;
}

/** The workers of a job type, when none of them has a slot for it. */
export interface FullWorkers {
  workers: number;
  slots: number;
  running: number;
}

export function fullWorkers(
  rules: LimitRules,
  job: JobType,
  handlers: readonly Handler[],
  load: Load,
): FullWorkers | null {
  const full = { workers: 0, slots: 0, running: 0 };
  for (const { worker, slots } of handlers.filter(({ name }) => name === job.name)) {
    const queues = handlers.flatMap((each) => (each.worker === worker && rules.jobs.get(each.name)?.queue) || []);
    const reserves = new Map(queues.map((queue) => [queue, queuePolicyOf(rules, queue).reserve]));
    const busy = new Map<string, number>();
    for (const { queue, count } of load.running.filter((each) => each.worker === worker)) {
      busy.set(queue, (busy.get(queue) ?? 0) + count);
      full.running += count;
    }
    // A worker records only its total, which it was either given or got from the default for each queue.
    const hasRoom = [slotsFor(reserves, slots), slotsFor(reserves, null)]
      .filter((layout) => totalSlots(layout) === slots)
      .map((layout) => freeRoom(layout, busy))
      .every(({ own, shared }) => shared + (own.get(job.queue) ?? 0) > 0);
    if (hasRoom) return null;
    full.workers++;
    full.slots += slots;
  }
  return full.workers > 0 ? full : null;
}

import type { Dialect } from "../../db/sql.js";
import type { Work } from "../../db/work.js";
import type { Enqueued, NewJob } from "../job/new-job.js";
import { place, Refused, refusalOf } from "./backpressure/admission.js";
import type { QueueIntake } from "./backpressure/options.js";
import { addOverflows } from "./backpressure/overflows.js";
import { dropOldest, lockIntake, measureIntake, saveIntake } from "./backpressure/queries.js";
import { insertFor } from "./inserts.js";
import { applyPlan, lockHolders } from "./queries.js";
import { planKeys } from "./unique-keys.js";

/** One call with more jobs than memory should hold. */
interface PagedCall {
  queue: string;
  intake: QueueIntake | null;
  name: string;
  count: number;
  /** How many of the jobs have no key. */
  unkeyed: number;
  pages: Iterable<NewJob[]>;
  /** Gets the answers for each page. They hold only if the transaction commits. */
  answer(answers: Enqueued[]): void;
}

/**
 * Adds the jobs within the current transaction, a page at a time, and returns how many were created. A page finds the
 * keys of those before it in the table. Throws `Refused` for a full queue, and the transaction must then roll back.
 */
export function* addPages(dialect: Dialect, call: PagedCall): Work<number> {
  if (call.intake) return yield* addLimitedPages(dialect, call, call.intake);
  let created = 0;
  for (const page of call.pages) {
    const plan = planKeys(page, yield* lockHolders(dialect, page));
    call.answer(yield* applyPlan(plan, insertFor(dialect)));
    created += plan.inserts.length;
  }
  return created;
}

function* addLimitedPages(dialect: Dialect, call: PagedCall, intake: QueueIntake): Work<number> {
  const { queue } = call;
  const turn = yield* lockIntake(queue, { ...intake, names: [...new Set([...intake.names, call.name])] });
  const measure = yield* measureIntake(turn, call.count);
  const total = { read: 0, created: 0, dropped: 0, delayedByDepth: 0, delayedByRate: 0 };
  for (const page of call.pages) {
    const plan = planKeys(page, yield* lockHolders(dialect, page));
    total.read += page.length;
    const wanted = total.created + plan.inserts.length;
    // The call is refused as soon as that is certain, so the keys that are still unread count as new ones.
    const refusal = refusalOf(intake, measure, Math.max(wanted, call.unkeyed));
    if (refusal) throw new Refused(queue, intake, { ...refusal, jobs: wanted + call.count - total.read });

    const level = { depth: measure.depth + total.created, tokens: measure.tokens - total.created };
    const { jobs, toDrop, delayed } = place(intake, level, plan.inserts, measure.now);
    call.answer(yield* applyPlan({ ...plan, inserts: jobs }, insertFor(dialect)));
    total.created = wanted;
    total.dropped += yield* dropOldest({ ...turn, names: measure.names }, toDrop);
    total.delayedByDepth += delayed.maxDepth;
    total.delayedByRate += delayed.enqueueRate;
  }
  const { created, dropped } = total;
  yield* addOverflows([
    { queue, fate: "dropped", cause: "maxDepth", jobs: dropped },
    { queue, fate: "delayed", cause: "maxDepth", jobs: total.delayedByDepth },
    { queue, fate: "delayed", cause: "enqueueRate", jobs: total.delayedByRate },
  ]);
  yield* saveIntake(turn, measure, { depth: measure.depth + created - dropped, tokens: measure.tokens - created });
  return created;
}

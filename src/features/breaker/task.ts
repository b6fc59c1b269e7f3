import type { Logger } from "../../base/logger.js";
import type { Database } from "../../db/store.js";
import type { Work } from "../../db/work.js";
import { readJobPolicies } from "../../engine/job/definitions.js";
import type { JobPolicy } from "../../engine/job/job-policy.js";
import type { Task } from "../../engine/task.js";
import { breakerOf } from "./options.js";
import { afterSuccesses, type Breaker, limitOf, type TrippedBreaker } from "./policy.js";
import { anyBreakerTripped, lockBreakers, moveBreaker, readRecovery, readTrippedBreakers } from "./queries.js";

const LOOK_EVERY_MS = 1_000;
const RAMP_LOOK_EVERY_MS = 200;
/** A step that takes longer has slow jobs or is paused, and gains nothing from a close watch. */
const QUICK_STEP_MS = 10_000;

/** Ramps breakers up and closes them. Successes are read from history, so that recording one costs nothing more. */
export function breakerTask(db: Database, logger: Logger): Task {
  return {
    stage: "feed",
    name: "check on open breakers",
    precondition: anyBreakerTripped,
    async runOnce() {
      const { due, waitMs } = await db.read(poll);
      for (const name of due) {
        const moved = await db.write(() => advance(name));
        if (!moved) continue;
        const news = moved.phase === "closed" ? "The breaker is closed." : limitOf(name, moved).reason;
        logger.info({ jobName: name, breaker: moved.phase }, `${name}: ${news}`);
      }
      return due.length > 0 ? RAMP_LOOK_EVERY_MS : waitMs;
    },
  };
}

/** Takes no lock, since most looks find nothing to change. */
function* poll(): Work<{ due: string[]; waitMs: number }> {
  const found = { due: [] as string[], waitMs: Number.POSITIVE_INFINITY };
  const breakers = yield* readTrippedBreakers();
  if (breakers.size === 0) return found;
  const policies = yield* readJobPolicies();
  for (const [name, breaker] of breakers) {
    const { next, now } = yield* judge(name, breaker, policies.get(name));
    if (next !== breaker) found.due.push(name);
    const quick = breaker.phase === "ramping" && now - breaker.countFrom < QUICK_STEP_MS;
    found.waitMs = Math.min(found.waitMs, breaker.probeEveryMs, quick ? RAMP_LOOK_EVERY_MS : LOOK_EVERY_MS);
  }
  return found;
}

/** Null if another process was first. */
function* advance(name: string): Work<Breaker | null> {
  const breaker = (yield* lockBreakers([name])).get(name);
  if (!breaker || breaker.phase === "closed") return null;
  const { next } = yield* judge(name, breaker, (yield* readJobPolicies()).get(name));
  yield* moveBreaker(name, breaker, next);
  return next === breaker ? null : next;
}

function* judge(name: string, breaker: TrippedBreaker, policy?: JobPolicy): Work<{ next: Breaker; now: number }> {
  const { now, successes, busy, slots } = yield* readRecovery(name, breaker);
  // With no worker alive, the slots of those that will come are not known.
  const fullCap = Math.min(slots || Number.POSITIVE_INFINITY, policy?.concurrency ?? Number.POSITIVE_INFINITY);
  return { now, next: afterSuccesses(breaker, { successes, busy: busy === 1, fullCap }, breakerOf(policy), now) };
}

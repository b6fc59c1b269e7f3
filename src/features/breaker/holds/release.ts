import type { LiftedHold } from "../../../admin/hooks.js";
import { groupBy } from "../../../base/collections.js";
import { HOUR } from "../../../base/duration.js";
import type { Logger } from "../../../base/logger.js";
import { counted } from "../../../base/phrases.js";
import { inIds, sql } from "../../../db/sql.js";
import type { Database } from "../../../db/store.js";
import { rows, type Work } from "../../../db/work.js";
import type { KeyHoldSource } from "../../../engine/claim/keys/holds.js";
import { NO_KEY } from "../../../engine/claim/keys/parking.js";
import type { JobKey } from "../../../engine/claim/keys/queries.js";
import { keyLimitsOf } from "../../../engine/claim/keys/turns.js";
import { serviceOf, typesOfService } from "../../../engine/claim/limits/limits.js";
import type { PolicyOf } from "../../../engine/hooks.js";
import { readJobPolicies } from "../../../engine/job/definitions.js";
import type { Task } from "../../../engine/task.js";
import { type EndingWait, getsPast, readLastFailure } from "../../../engine/wait/passes.js";
import { keyBreakerOf } from "../options.js";
import { lockHolds, restorePriorities } from "../queries.js";
import { type Hold, isEndedBy, isHolding } from "./policy.js";
import {
  anyServiceHeld,
  OWN_SOURCES,
  readHeldKeys,
  readKeyHolds,
  readServiceHolds,
  releaseKeys,
  releaseService,
  typesWithHeldKeys,
} from "./queries.js";

const KEYS_AT_ONCE = 1_000;

interface Success {
  name: string;
  groupKey: string | null;
  startedAt: number;
}

/** Most awaited jobs are under no hold, and cost this one statement. */
export function* hearSuccesses(ids: readonly string[]): Work<(logger: Logger) => void> {
  const successes = yield* rows<Success>(sql`
    select name, group_key, started_at from jobwarden.finished f where f.id ${inIds(ids)} and (${anyServiceHeld}
      or (select 1 from jobwarden.key_holds h where h.name = f.name and h.key = f.group_key limit 1) is not null)`);
  const services = yield* releaseAfter(successes);
  return (logger) => {
    for (const service of services)
      logger.info({}, `A job of the service "${service}" has succeeded, so its hold is over.`);
  };
}

/** Ends the holds that these successes speak against, and returns the services among them. */
export function* releaseAfter(successes: readonly (Success | EndingWait)[]): Work<string[]> {
  if (successes.length === 0) return [];
  const seen = yield* endedBy(successes);
  if (seen.keys.size + seen.services.size === 0) return [];
  yield* lockHolds();
  const { keys, services } = yield* endedBy(successes);
  for (const [name, holds] of keys) yield* releaseKeys(name, holds);
  for (const [name, hold] of services) yield* releaseService(name, hold);
  return [...services.keys()];
}

/** A wait has to get past the hold's latest error. */
function* anyEnds(hold: Hold, successes: readonly (Success | EndingWait)[]): Work<boolean> {
  const timely = successes.filter((job) => isEndedBy(hold, job));
  const waits = timely.filter((job) => "outcome" in job);
  if (waits.length < timely.length) return true;
  const point = waits.length > 0 ? yield* readLastFailure(hold.latest.jobId) : undefined;
  if (!point) return false;
  for (const wait of waits) if (yield* getsPast(wait, point, { asProbe: isHolding(hold) })) return true;
  return false;
}

function* endedBy(successes: readonly (Success | EndingWait)[]) {
  const ended = { keys: new Map<string, Map<string, Hold>>(), services: new Map<string, Hold>() };
  for (const [name, own] of groupBy(successes, (job) => job.name)) {
    const keys = own.flatMap(({ groupKey }) => groupKey ?? []);
    if (keys.length === 0) continue;
    const holds = new Map<string, Hold>();
    for (const [key, hold] of yield* readKeyHolds(name, keys)) {
      const ofKey = own.filter((job) => job.groupKey === key);
      if (yield* anyEnds(hold, ofKey)) holds.set(key, hold);
    }
    if (holds.size > 0) ended.keys.set(name, holds);
  }
  const held = yield* readServiceHolds();
  if (held.size === 0) return ended;
  const policies = yield* readJobPolicies();
  for (const [name, hold] of held) {
    const types = typesOfService(name, policies);
    const ofService = successes.filter((job) => types.includes(job.name));
    if (yield* anyEnds(hold, ofService)) ended.services.set(name, hold);
  }
  return ended;
}

/** A key that a dead letter blocks has no job to probe with. Its hold would never end, and be a second incident. */
export function* yieldToDeadLetters(
  jobs: readonly Pick<Success, "name" | "groupKey">[],
  policyOf: PolicyOf,
): Work<void> {
  const blocking = jobs.filter(({ name }) => keyLimitsOf(policyOf(name))?.stopsAtDead);
  for (const [name, own] of groupBy(blocking, (job) => job.name)) {
    const keys = own.map(({ groupKey }) => groupKey ?? NO_KEY);
    if ((yield* readKeyHolds(name, keys)).size === 0) continue;
    yield* lockHolds();
    yield* releaseKeys(name, new Map([...(yield* readKeyHolds(name, keys))].filter(([, hold]) => isHolding(hold))));
  }
}

/** Gives the failed probes of a key their priority back, since its hold is about to be lifted. */
export function* restoreProbes({ name, key }: JobKey): Work<void> {
  yield* lockHolds();
  yield* restorePriorities((yield* readKeyHolds(name, [key])).get(key)?.lowered ?? []);
}

/** Lifts the hold of a job type's service and those of its keys. A key's pause stays. */
export function* resumeHolds(name: string): Work<LiftedHold[]> {
  yield* lockHolds();
  const lifted: string[] = [];
  const service = serviceOf((yield* readJobPolicies()).get(name));
  const hold = service && (yield* readServiceHolds()).get(service.name);
  if (service && hold) {
    yield* releaseService(service.name, hold);
    lifted.push(`the service "${service.name}"`);
  }
  let keys = 0;
  for (const source of OWN_SOURCES) {
    for (let count = KEYS_AT_ONCE; count === KEYS_AT_ONCE; keys += count) count = yield* releaseSomeKeys(name, source);
  }
  if (keys > 0) lifted.push(`${counted(keys, "key")} of job type "${name}"`);
  return lifted.map((what) => ({
    sentence: `Lifted the hold on ${what}.`,
    clause: `the hold on ${what}`,
    detail: `${what} held → released`,
  }));
}

function* releaseSomeKeys(name: string, source: KeyHoldSource): Work<number> {
  const holds = yield* readHeldKeys(name, source, KEYS_AT_ONCE);
  yield* releaseKeys(name, holds);
  return holds.size;
}

/** Releases what is held by an option that a deploy has removed. */
export function withdrawalTask(db: Database): Task {
  return {
    stage: "feed",
    name: "release holds that are no longer asked for",
    precondition: sql`(${anyServiceHeld} or exists (select 1 from jobwarden.key_holds where probing = 1))`,
    async runOnce() {
      if ((await db.read(withdrawals)).length === 0) return HOUR;
      await db.write(function* () {
        yield* lockHolds();
        for (const release of yield* withdrawals()) yield* release();
      });
      return 0;
    },
  };
}

function* withdrawals(): Work<(() => Work<unknown>)[]> {
  const services = yield* readServiceHolds();
  const [refused, tripped] = [yield* typesWithHeldKeys("rate-limit"), yield* typesWithHeldKeys("breaker")];
  if (services.size + refused.length + tripped.length === 0) return [];
  const policies = yield* readJobPolicies();
  return [
    ...[...services]
      .filter(([name]) => typesOfService(name, policies).length === 0)
      .map(
        ([name, hold]) =>
          () =>
            releaseService(name, hold),
      ),
    ...refused
      .filter((name) => policies.get(name)?.perKey === null)
      .map((name) => () => releaseSomeKeys(name, "rate-limit")),
    ...tripped
      .filter((name) => policies.has(name) && !keyBreakerOf(policies.get(name)))
      .map((name) => () => releaseSomeKeys(name, "breaker")),
  ];
}

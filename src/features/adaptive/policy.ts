import type { DatabaseLoad } from "../../admin/inspect/database-load.js";
import { formatDuration } from "../../base/duration.js";
import { counted } from "../../base/phrases.js";
import { ADAPTIVE_START } from "../../engine/claim/limits/limits.js";

/** After this long without a measurement, the last limit says nothing about the database any more. */
export const ADAPTIVE_LAPSE_MS = 6_000;

const CONNECTIONS_HIGH = 0.85;
const LONG_TRANSACTION_MS = 60_000;
const FIRST_PATIENCE = 8;
const MOST_PATIENCE = 64;

/** What one interval of watching found, for one queue. */
export interface Observation {
  at: number;
  load: DatabaseLoad;
  /** Sessions that waited for a lock, averaged over the interval's samples. */
  lockWaiters: number;
  /** The median time of a probe; null when this process was too busy to tell. On SQLite a probe takes the write lock. */
  probeMs: number | null;
  /** The most of the queue's jobs that ran at once. */
  peakRunning: number;
  /** Attempts that failed with an error that shows strain. */
  strainErrors: number;
  /** The median duration of each job type that had enough successes to tell. */
  durationsMs: Record<string, number>;
  /** What the application itself has reported. */
  reported: string | null;
}

/** What is carried from one interval to the next. It is stored, and calls an interval a round. */
export interface AdaptiveState {
  at: number;
  limit: number;
  /** Rounds since the last change in which there was no pressure and the limit was in use. */
  calmRounds: number;
  /** The last limit that caused pressure, and the calm rounds that it takes to try it again. */
  hurt: { limit: number; patience: number } | null;
  /** The last interval found pressure. */
  pressed: boolean;
  deadlocks: number;
  /** What the measures read when the queue is not the cause. */
  normal: Record<string, number>;
}

interface AdaptiveStep {
  state: AdaptiveState;
  /** Why the limit is what it is now; null if that is no news. */
  cause: string | null;
}

interface Measure {
  key: string;
  value: number;
  /** The reading from which there is pressure, given the normal one. */
  threshold(normal: number): number;
  describe(normal: number): string;
}

/** Halves the limit under pressure, and otherwise raises it by a tenth. `cap` is the configured one. */
export function adapt(before: AdaptiveState | null, seen: Observation, cap: number | null): AdaptiveStep {
  const { at, load } = seen;
  const gapMs = before ? Math.abs(at - before.at) : Number.POSITIVE_INFINITY;
  const continues = before !== null && gapMs < Math.min(ADAPTIVE_LAPSE_MS, load.uptimeMs ?? ADAPTIVE_LAPSE_MS);
  const limit = continues ? Math.min(before.limit, cap ?? before.limit) : ADAPTIVE_START;
  const measures = measuresOf(seen);
  // No waiting for locks is normal until shown otherwise. Times are taken as normal when they are first read.
  const known: AdaptiveState["normal"] = { locks: 0, ...before?.normal };
  const normal = { ...known };
  for (const { key, value } of measures) normal[key] = learn(known[key] ?? value, value, limit === ADAPTIVE_START);
  const state = {
    at,
    limit,
    calmRounds: 0,
    pressed: false,
    hurt: continues ? before.hurt : null,
    deadlocks: load.deadlocks,
    normal,
  };
  if (!continues) return { state, cause: "Starting low, since the database has not been measured lately." };
  if (limit < before.limit) return { state, cause: "The queue's cap was lowered." };

  const strained = measures.find(({ key, value, threshold }) => value >= threshold(known[key] ?? value));
  const pressure = plainPressure(seen, before) ?? strained?.describe(known[strained.key] ?? 0);
  if (pressure) {
    const again = before.hurt !== null && limit <= before.hurt.limit;
    const patience = again ? Math.min(2 * (before.hurt?.patience ?? 0), MOST_PATIENCE) : FIRST_PATIENCE;
    // Jobs from before a cut still run, so this pressure is theirs and says nothing about the present limit.
    const hurt = limit === 1 || seen.peakRunning > limit ? before.hurt : { limit, patience };
    const cut = Math.max(1, Math.floor(Math.min(limit, Math.max(seen.peakRunning, 1)) / 2));
    return {
      state: { ...state, limit: cut, hurt, pressed: true },
      cause: cut < limit || !before.pressed ? pressure : null,
    };
  }

  const inUse = seen.peakRunning >= limit && load.oldestTransactionMs < LONG_TRANSACTION_MS;
  const calmRounds = before.calmRounds + Number(inUse);
  const { hurt } = before;
  const raised = Math.min(limit + Math.ceil(limit / 10), cap ?? Number.POSITIVE_INFINITY);
  const needed = hurt === null ? 1 : raised >= hurt.limit ? hurt.patience : 2;
  if (!inUse || raised === limit || calmRounds < needed) return { state: { ...state, calmRounds }, cause: null };
  return {
    state: { ...state, limit: raised, hurt: hurt && limit >= hurt.limit ? null : hurt },
    cause: "The database showed no pressure.",
  };
}

/** A reading that stays high with one job running is the application's own, and slowly becomes the normal one. */
function learn(normal: number, value: number, atFloor: boolean): number {
  const weight = value < normal ? 0.1 : atFloor ? 0.01 : 0;
  return normal + weight * (value - normal);
}

function plainPressure({ load, reported, strainErrors }: Observation, before: AdaptiveState): string | null {
  if (reported !== null) return `The application reported pressure: ${reported}`;
  if (load.maxConnections !== null && load.connections >= CONNECTIONS_HIGH * load.maxConnections) {
    return `${load.connections} of the database's ${load.maxConnections} connections were in use.`;
  }
  if (load.deadlocks > before.deadlocks)
    return `The database broke ${counted(load.deadlocks - before.deadlocks, "deadlock")}.`;
  if (strainErrors > 0)
    return `${counted(strainErrors, "job")} failed on a database timeout, lock or connection limit.`;
  return null;
}

function measuresOf({ lockWaiters, probeMs, durationsMs }: Observation): Measure[] {
  const timed = (key: string, what: string, value: number, factor: number, marginMs: number): Measure => ({
    key,
    value,
    threshold: (normal) => factor * normal + marginMs,
    describe: (normal) =>
      `${what} took ${formatDuration(Math.round(value))}, and normally ${formatDuration(Math.round(normal))}.`,
  });
  return [
    {
      key: "locks",
      value: lockWaiters,
      threshold: (normal) => 1.5 * normal + 0.15,
      describe: () => `On average ${Number(lockWaiters.toPrecision(2))} sessions were waiting for a lock.`,
    },
    ...(probeMs === null ? [] : [timed("probe", "A probe of the database", probeMs, 3, 10)]),
    ...Object.entries(durationsMs).map(([name, ms]) => timed(`job ${name}`, `Jobs of "${name}"`, ms, 3, 100)),
  ];
}

export function median(values: readonly number[]): number {
  return [...values].sort((a, b) => a - b)[values.length >> 1] ?? 0;
}

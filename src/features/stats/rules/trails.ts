import { isOld } from "../../../admin/inspect/old-snapshot.js";
import { ruleValuesFor } from "../../../alerts/rule-options.js";
import { HOUR, MINUTE } from "../../../base/duration.js";
import { startOf } from "../buckets.js";
import { attemptsOf, type Facts, sumOf, type TypeFacts, unexplainedWaitOf, waitOf } from "./facts.js";

/** How a job type with due jobs has stood, round after round without a break. */
export interface Trail {
  name: string;
  /** No worker has run it since then. */
  unservedSince: number | null;
  /** Its jobs have been free to start since then. */
  waitingSince: number | null;
  /** The most attempts a minute that it has kept up before or during that wait. */
  pace: number;
}

/** What one round leaves for the next, so that a rule can tell how long something has lasted. Plain JSON. */
export interface Trails {
  types: Trail[];
  /** The database has been short of connections since then. */
  crowdedSince: number | null;
  /** Some old snapshot has been held since then. */
  snapshotSince: number | null;
}

export const noTrails: Trails = { types: [], crowdedSince: null, snapshotSince: null };

export function trailOf({ types }: Trails, name: string): Trail | undefined {
  return types.find((trail) => trail.name === name);
}

export function followTrails(before: Trails, facts: Facts): Trails {
  const { now, database, settings } = facts;
  // A time in the future means that the database's clock was set back.
  const since = (holds: boolean, onset: number | null | undefined) => (holds ? Math.min(onset ?? now, now) : null);
  const types = facts.types.flatMap((type): Trail[] => {
    if (waitOf(type, facts) === null) return [];
    const trail = trailOf(before, type.name);
    const waitingSince = since(unexplainedWaitOf(type, facts) !== null, trail?.waitingSince);
    // The pace is kept, or an hour of standstill would become the measure and pass for a recovery.
    const pace = waitingSince === null ? 0 : Math.max(trail?.pace ?? 0, earlierPace(type, facts));
    return [{ name: type.name, unservedSince: since(type.runners === 0, trail?.unservedSince), waitingSince, pace }];
  });
  const limit = settings["database-pressure"].connections * database.maxConnections;
  return {
    types,
    crowdedSince: since(limit > 0 && database.connections >= limit, before.crowdedSince),
    snapshotSince: since(isOld(facts.oldestSnapshot), before.snapshotSince),
  };
}

function earlierPace(type: TypeFacts, { now, settings }: Facts): number {
  const { window } = ruleValuesFor(settings["throughput-drop"], type);
  const earlier = type.minutes.filter(({ at }) => at < startOf(now - window, MINUTE));
  return (sumOf(earlier, attemptsOf) * MINUTE) / (HOUR - window);
}

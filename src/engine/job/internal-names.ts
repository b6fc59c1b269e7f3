import { UsageError } from "../../base/errors.js";

/**
 * Starts the name of every built-in job (see `Hooks.builtInJob`), and of its queue, its schedule and the subject of its
 * incident. The text is stored, and comes from the only built-in jobs so far.
 */
export const BUILT_IN_PREFIX = "jobwarden-drill";

/**
 * The queue in the policy of every built-in job. A job in it passes no limiter, counts toward no cap and brings its own
 * slot, so it starts even when the system is paused or full.
 */
export const BUILT_IN_QUEUE = BUILT_IN_PREFIX;

export const isBuiltIn = (name: string) => name.startsWith(BUILT_IN_PREFIX);

/** Refuses such a name in a config: alerts about it would be marked as practice, and nobody would act on them. */
export function unlessBuiltIn(name: string, what: string): string {
  if (!isBuiltIn(name)) return name;
  throw new UsageError(`${what} starts with "${BUILT_IN_PREFIX}", which is kept for drills. Choose another name.`);
}

import type { Settings } from "../../app/config.js";
import type { Work } from "../../db/work.js";
import type { LimitRules } from "../../engine/claim/limits/limits.js";
import { readLimitRules } from "../../engine/claim/limits/queries.js";

/** What workers have published, and this process's own settings where none has. */
export function* readRules(settings: Settings): Work<LimitRules> {
  const published = yield* readLimitRules();
  const ownJobs = [...settings.jobs].map(([name, job]) => [name, job.policy] as const);
  return {
    // A config that publishes its limits always publishes its queues with them.
    globalConcurrency: published.globalConcurrency ?? (published.queues.size > 0 ? null : settings.globalConcurrency),
    queues: new Map([...settings.queues, ...published.queues]),
    jobs: new Map([...ownJobs, ...published.jobs]),
    limits: published.limits,
  };
}

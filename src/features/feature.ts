import type { AdminHooks } from "../admin/hooks.js";
import type { Rule } from "../alerts/rule.js";
import type { Reader } from "../base/options.js";
import type { Database } from "../db/store.js";
import type { Publication } from "../engine/recover/lease.js";
import type { Settings } from "../engine/settings.js";
import type { Task } from "../engine/task.js";
import type { ErasureHooks } from "./erasure.js";

/** What a feature adds to the engine. Each feature's `index.ts` exports one, and `app/features.ts` lists them. */
export interface Feature<Own extends Settings = Settings> extends AdminHooks {
  /** Options of `defineJob`. Each reader gives plain JSON, or null for off, which `featureOption` finds in the policy. */
  jobOptions?: Record<string, Reader<unknown>>;
  rules?: readonly Rule[];
  erasure?: ErasureHooks;
  /** Called as a worker or watchdog starts, before that process is on record. */
  start?(db: Database, settings: Own, pace: Pace): FeatureRun | Promise<FeatureRun>;
}

/** What a feature publishes and runs in one process. */
export interface FeatureRun extends Publication {
  tasks?: readonly Task[];
}

/** How often the process runs its tasks. */
export interface Pace {
  /** It is one `workOnce`, so work that is put off may not be done at all. */
  singleRun: boolean;
  /** A longer time between two checks is an outage. */
  silentAfterMs: number;
}

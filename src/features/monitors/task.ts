import { join, sql } from "../../db/sql.js";
import type { Database } from "../../db/store.js";
import { databaseTime, holds, only } from "../../db/work.js";
import { leaseHolds } from "../../engine/recover/workers.js";
import type { Task } from "../../engine/task.js";
import type { MonitorSettings } from "./options.js";
import { followConfigs } from "./publish.js";
import { checkUnrecordedFor, lockMonitorList, recordCheck, spanExtension } from "./queries.js";

/** Changes when a process comes, falls silent or goes, provided that some config has ever had a monitor. */
const publishersStamp = sql`(
  select count(*) || ' ' || count(*) filter (where ${leaseHolds}) || ' ' || coalesce(sum(w.started_at), 0)
  from jobwarden.workers w where w.state = 'live' and exists (select 1 from jobwarden.definitions where kind = 'monitor'))`;

/** Keeps the monitors in step with the configs of the processes that are alive, and notes that they were watched. */
export function monitorTask(db: Database, settings: MonitorSettings, silentAfterMs: number): Task {
  const unrecorded = checkUnrecordedFor(1.5 * settings.checkEveryMs);
  let stamp = "";
  return {
    stage: "observe",
    name: "bring the monitors in step with the config",
    get precondition() {
      return join([sql`${publishersStamp} <> ${stamp}`, unrecorded], " or ");
    },
    note: spanExtension(settings.checkEveryMs / 4, silentAfterMs),
    async runOnce() {
      const done = await db.write(function* () {
        yield* lockMonitorList();
        // First, so that a process which comes or goes in between causes another run.
        const { latest } = yield* only<{ latest: string }>(sql`select ${publishersStamp} as latest`);
        const now = yield* databaseTime();
        if (yield* holds(unrecorded)) yield* recordCheck(now, silentAfterMs);
        return { stamp: latest, retired: latest === stamp ? [] : yield* followConfigs(settings, now) };
      });
      stamp = done.stamp;
      for (const monitor of done.retired) {
        settings.logger.info({ monitor }, `The monitor "${monitor}" is no longer in the config, and is retired.`);
      }
      return Number.POSITIVE_INFINITY;
    },
  };
}

import { databaseTime } from "../../db/work.js";
import type { Feature } from "../feature.js";
import type { MonitorSettings } from "./options.js";
import { CONFIG, defineMonitor, ownMonitors } from "./publish.js";
import { lockMonitorList } from "./queries.js";
import { monitorDown } from "./rule.js";
import { monitorTask } from "./task.js";

/** Watches work that runs elsewhere and reports by pings. */
export const monitors: Feature<MonitorSettings> = {
  rules: [monitorDown],
  async start(db, settings, { silentAfterMs }) {
    const own = ownMonitors(settings);
    // They are written at once, so that they exist when the process has started.
    if (own.length > 0) {
      await db.write(function* () {
        yield* lockMonitorList();
        const now = yield* databaseTime();
        for (const monitor of own) yield* defineMonitor({ ...monitor, declaredAt: now }, CONFIG, now);
      });
    }
    return {
      definitions: own.map(({ name, policy, origin }) => ({
        kind: "monitor",
        name,
        runs: false,
        body: { policy, origin },
      })),
      tasks: [monitorTask(db, settings, silentAfterMs)],
    };
  },
};

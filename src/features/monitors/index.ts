import type { Feature } from "../feature.js";
import type { MonitorSettings } from "./options.js";
import { monitorDown } from "./rule.js";
import { declareMonitors, monitorDefinitions, monitorTask } from "./task.js";
/** Watches work that runs elsewhere and reports by pings. */
export const monitors: Feature<MonitorSettings> = {
  rules: [monitorDown],
  async start(db, settings, { silentAfterMs }) {
    await declareMonitors(db, settings);
    return { definitions: monitorDefinitions(settings), tasks: [monitorTask(db, settings, silentAfterMs)] };
  },
};

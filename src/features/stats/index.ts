import type { AlertingSettings } from "../../alerts/settings.js";
import { sql } from "../../db/sql.js";
import type { Feature } from "../feature.js";
import { countedUntil, keepUncountedDeaths } from "./queries.js";
import { measuredRules } from "./rules/rule.js";
import { stallsSweep } from "./stalls-sweep.js";
import { statsTask } from "./task.js";
/** Counts what jobs and the database do, and raises incidents about rates and ages. */
export const stats: Feature<AlertingSettings> = {
  rules: measuredRules,
  keepsJob: sql`f.ended_at >= ${countedUntil}`,
  onDeadLettersLeave: keepUncountedDeaths,
  sweeps: [stallsSweep],
  start: (db, settings, { singleRun }) => ({ tasks: [statsTask(db, settings, { paced: !singleRun })] }),
};

import { sql } from "../../db/sql.js";
import type { Feature } from "../feature.js";
import { countedUntil, keepUncountedDeaths } from "./queries.js";
import { measuredRules } from "./rules/rule.js";
/** Counts what jobs and the database do, and raises incidents about rates and ages. */
export const stats: Feature = {
  rules: measuredRules,
  keepsJob: sql`f.ended_at >= ${countedUntil}`,
  onDeadLettersLeave: keepUncountedDeaths,
};

import { sql } from "../sql.js";

// These tables swing between empty and huge faster than statistics follow, and a function keeps its plans. So the
// planner is left with index scans only.
export const fixedPlans = sql`set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
  set enable_sort = off set jit = off`;

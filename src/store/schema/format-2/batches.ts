import type { Sql } from "../../sql.js";

export const batchesChanges: Sql[] = [];

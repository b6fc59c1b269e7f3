import type { Sql } from "../../sql.js";

export const requeueChanges: Sql[] = [];

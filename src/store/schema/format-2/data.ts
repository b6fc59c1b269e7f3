import type { Sql } from "../../sql.js";

export const dataChanges: Sql[] = [];

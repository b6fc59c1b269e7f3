import type { Sql } from "../sql.js";

export const alertTables: Sql[] = [];

import type { Sql } from "../../sql.js";

export const endingsChanges: Sql[] = [];

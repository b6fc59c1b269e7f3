import type { Sql } from "../../sql.js";

export const stepsChanges: Sql[] = [];

import type { Sql } from "../../../db/sql.js";
import { turnFunctions } from "../../claim/keys/postgres-turns.js";
import { reserveObjects } from "../../claim/limits/postgres-reserves.js";
import { completeAndClaimFunction, pollFunction } from "../../claim/postgres-claim.js";
import { insertFunction } from "../../enqueue/insert.js";

/** PostgreSQL's enqueue, claim and poll. */
export const functionChanges: Sql[] = [
  insertFunction,
  ...turnFunctions,
  completeAndClaimFunction,
  ...reserveObjects,
  pollFunction,
];

import { type AdaptedTransaction, hasMethod } from "../db/transaction.js";
import { adapt, requireTransaction } from "./adapt.js";

export interface PostgresTransaction {
  unsafe(text: string, values: (string | null)[]): PromiseLike<unknown>;
}

/** For the `tx` of postgres.js's `sql.begin(async (tx) => …)`. */
export function fromPostgres(tx: PostgresTransaction): AdaptedTransaction {
  requireTransaction("fromPostgres", tx, () => hasMethod(tx, "savepoint"), "sql.begin(async (tx) => …)");
  // Each pool makes this function anew, and hands it to all its transactions.
  const pool = (tx as { json?: object }).json;
  return adapt(tx, pool, async (text, values) => (await tx.unsafe(text, values)) as object[]);
}

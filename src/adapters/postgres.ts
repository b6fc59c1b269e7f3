import { type AdaptedTransaction, hasMethod } from "../core/transaction.js";
import { adapt, requireTransaction } from "./adapt.js";

export interface PostgresTransaction {
  unsafe(text: string, values: (string | null)[]): PromiseLike<unknown>;
}

/** For the `tx` of postgres.js's `sql.begin(async (tx) => …)`. */
export function fromPostgres(tx: PostgresTransaction): AdaptedTransaction {
  requireTransaction("fromPostgres", tx, () => hasMethod(tx, "savepoint"), "sql.begin(async (tx) => …)");
  return adapt(tx, async (text, values) => (await tx.unsafe(text, values)) as object[]);
}

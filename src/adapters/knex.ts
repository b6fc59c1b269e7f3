import type { AdaptedTransaction } from "../db/transaction.js";
import { adapt, requireTransaction } from "./adapt.js";

interface KnexTransaction {
  readonly isTransaction?: boolean;
  raw(text: string): { options(options: { values: unknown[] }): PromiseLike<unknown> };
}

/** For the `tx` of `knex.transaction(async (tx) => …)`, on PostgreSQL. */
export function fromKnex(tx: KnexTransaction): AdaptedTransaction {
  requireTransaction("fromKnex", tx, () => tx.isTransaction === true, "knex.transaction(async (tx) => …)");
  const pool = (tx as { client?: { config?: object } }).client?.config;
  return adapt(tx, pool, async (text, values) => {
    // Options go straight to pg. As bindings, Knex would write the jobs' inputs into the message of any error.
    const result = await tx.raw(text).options({ values });
    // The application's postProcessResponse may have unwrapped the rows.
    return Array.isArray(result) ? result : (result as { rows: object[] }).rows;
  });
}

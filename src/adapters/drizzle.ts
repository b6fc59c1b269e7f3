import { UsageError } from "../base/errors.js";
import { type AdaptedTransaction, hasMethod } from "../db/transaction.js";
import { adapt, requireTransaction } from "./adapt.js";
import { fromPostgres, type PostgresTransaction } from "./postgres.js";

interface DrizzleTransaction {
  $with: unknown;
  transaction: unknown;
}

/** For the `tx` of Drizzle's `db.transaction((tx) => …)`: on node-postgres, postgres.js or better-sqlite3. */
export function fromDrizzle(tx: DrizzleTransaction): AdaptedTransaction {
  requireTransaction("fromDrizzle", tx, () => hasMethod(tx, "rollback"), "db.transaction((tx) => …)");
  // The driver's own handle, since Drizzle would write the jobs' inputs into the message of any error.
  const client = (tx as { session?: { client?: object } }).session?.client ?? {};
  if (hasMethod(client, "unsafe")) return fromPostgres(client as PostgresTransaction);
  if (hasMethod(client, "escapeLiteral") || hasMethod(client, "pragma")) return adapt(client);
  throw new UsageError(
    "fromDrizzle works with the drivers node-postgres, postgres.js and better-sqlite3, and no other.",
  );
}

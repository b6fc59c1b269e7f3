import { type AdaptedTransaction, hasMethod } from "../db/transaction.js";
import { adapt, requireTransaction } from "./adapt.js";

interface PrismaTransaction {
  $queryRawUnsafe(text: string, ...values: unknown[]): PromiseLike<unknown>;
}

/** For the `tx` of `prisma.$transaction(async (tx) => …)`, on PostgreSQL. */
export function fromPrisma(tx: PrismaTransaction): AdaptedTransaction {
  requireTransaction("fromPrisma", tx, () => !hasMethod(tx, "$connect"), "prisma.$transaction(async (tx) => …)");
  const pool = (tx as { _engine?: object })._engine;
  return adapt(tx, pool, async (text, values) => (await tx.$queryRawUnsafe(text, ...values)) as object[]);
}

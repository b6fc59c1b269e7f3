import { UsageError } from "../base/errors.js";
import { type AdaptedTransaction, libraryOf, type SendText } from "../db/transaction.js";

/** `opener` is the call that gives the library's transactions. */
export function requireTransaction(adapter: string, tx: unknown, isTransaction: () => boolean, opener: string): void {
  const library = libraryOf(tx);
  if (library && library.adapter !== adapter) {
    throw new UsageError(`${adapter} was given an object of ${library.name}. Use ${library.adapter}.`);
  }
  if (!library || !isTransaction()) {
    throw new UsageError(`${adapter} was not given a transaction. Pass it the tx of ${opener}.`);
  }
}

/** No library documents a way to its `pool`. Where that is undefined, each transaction is asked which database it is on. */
export function adapt(handle: object, pool?: object, send?: SendText): AdaptedTransaction {
  return { "~adapted": { handle, send, pool } };
}

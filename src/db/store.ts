import type { ClientBase } from "pg";
import { DatabaseUnavailableError, JobwardenError, UsageError } from "../base/errors.js";
import type { Dialect } from "./sql.js";
import type { Work } from "./work.js";

/** How long one statement, or a wait for SQLite's write lock, may take. */
export const CALL_TIMEOUT_MS = 10_000;

export interface CallOptions {
  /**
   * Names work whose statements each stand on their own, so PostgreSQL needs no BEGIN and COMMIT around it. Its JIT
   * stays as the server has it, so the planner's estimate must not grow with the tables.
   */
  alone?: string;
}

/** Runs shared statements. Every call makes the tables first if need be, and has a deadline. */
export interface Database {
  readonly dialect: Dialect;
  /** Where the data is, without credentials. */
  readonly location: string;
  /** Reads from one snapshot, so a job that moves between tables is seen exactly once. */
  read<T>(work: () => Work<T>, options?: CallOptions): Promise<T>;
  /** One transaction. The work may be run again after a deadlock, so it must have no other effect. */
  write<T>(work: () => Work<T>, options?: CallOptions): Promise<T>;
  /** Brings the tables up to date. */
  migrate(): Promise<MigrateResult>;
  /** SQLite: takes what has been deleted out of the file. Resolves to why it could not, with the way out, or to null. */
  wipeFreeSpace?(): Promise<string | null>;
}

/** The schema's version before and after `migrate`. */
export interface MigrateResult {
  /** The schema version found; 0 for an empty database. */
  from: number;
  to: number;
}

/** Runs work at once, in the caller's transaction. Work that throws has written nothing. */
export type SyncTransaction = <T>(work: Work<T>) => T;

export interface HandlerTransaction<T> {
  /** The same for every attempt at this step of this job. */
  label: string;
  /** An earlier attempt began this step, and may be frozen inside its transaction. */
  evictEarlier: boolean;
  signal: AbortSignal;
  body(client: ClientBase): Promise<T>;
  /** Runs last, in the same transaction, or under the test kit on the kit's own store. */
  record(result: T, dialect: Dialect): Work<void>;
}

/** The handler's code has ended the transaction in a way that its client could not refuse. */
export class TransactionEndedError extends UsageError {
  constructor(options?: ErrorOptions) {
    super(
      "The code in ctx.transaction has ended the transaction itself, so its writes may have committed without the " +
        "step's record. Return to commit, throw to roll back, and use SAVEPOINT to undo a part.",
      options,
    );
  }
}

export interface HandlerTransactions {
  /** A transaction for a handler's own writes, on a connection apart from ours. */
  transact<T>(transaction: HandlerTransaction<T>): Promise<T>;
}

/** The SQLSTATE classes and SQLite codes that blame a statement or its data. 42501 is a lost privilege. */
const STATEMENT_FAULT = /^((?!42501)(0A|21|22|23|42|54)\w{3}$|SQLITE_(ERROR|CONSTRAINT|MISMATCH|RANGE|TOOBIG))/;

/** True for an error that says nothing about the database's health. */
export function isCodeFault(error: unknown): boolean {
  if (!(error instanceof JobwardenError)) return true;
  const code = (error.cause as { code?: unknown } | null | undefined)?.code;
  if (typeof code === "string") return STATEMENT_FAULT.test(code);
  return !(error instanceof DatabaseUnavailableError) && error.cause === undefined;
}

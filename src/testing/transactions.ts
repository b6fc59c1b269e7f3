import type { ClientBase } from "pg";
import { UsageError } from "../base/errors.js";
import { keepOpen } from "../db/postgres/keep-open.js";
import type { Database, HandlerTransaction } from "../db/store.js";

/** One connection to the application's own PostgreSQL database, such as a `pg` Client. */
export interface TransactionClient {
  /** Runs one statement. */
  query(text: string): Promise<unknown>;
}

const NOT_IN_TRANSACTION = "25P01";
const REHEARSAL = Symbol("rehearsal");

export function readClient(value: unknown): TransactionClient {
  const client = value as Partial<TransactionClient> | null;
  if (typeof client?.query !== "function" || "idleCount" in client) {
    throw new UsageError(
      "createTestWarden: client must be one connection, such as a pg Client. From a Pool, take one with pool.connect().",
    );
  }
  return client as TransactionClient;
}

/** `ctx.transaction` on the test's client, one at a time, with each step's record in the kit's own database. */
export function clientTransactions(db: Database, client: TransactionClient | null) {
  let last: Promise<unknown> = Promise.resolve();

  /** `died` rolls it back, as the end of a process would. */
  function transact<T>(transaction: HandlerTransaction<T>, died: AbortSignal): Promise<T> {
    if (!client) {
      throw new UsageError("ctx.transaction needs a connection in a test. Write createTestWarden(config, { client }).");
    }
    const result = last.then(() => run(client, transaction, [transaction.signal, died]));
    // The handler gets the error; the next transaction only needs its turn.
    last = Promise.allSettled([result]);
    return result;
  }

  async function run<T>(client: TransactionClient, { body, record }: HandlerTransaction<T>, stops: AbortSignal[]) {
    for (const stop of stops) stop.throwIfAborted();
    const { commit, rollback } = await begin(client);
    const open = keepOpen(client);
    let result: T;
    try {
      result = await unlessStopped(stops, () => open.run(() => body(client as ClientBase)));
      // Two databases cannot commit together, so whatever would refuse the record must show before the commit.
      await db
        .write(function* () {
          yield* record(result, db.dialect);
          throw REHEARSAL;
        })
        .catch((thrown) => {
          if (thrown !== REHEARSAL) throw thrown;
        });
      // It fails if the transaction is over, or the code has caught a statement's error.
      await client.query("release savepoint jobwarden_step");
    } catch (error) {
      open.release();
      await client.query(rollback);
      throw error;
    }
    open.release();
    if (commit) await client.query(commit);
    await db.write(() => record(result, db.dialect));
    return result;
  }

  return { transact, untilNoneOpen: () => last };
}

/** Inside a transaction of the test's own it takes only a savepoint, so the test can still roll everything back. */
async function begin(client: TransactionClient): Promise<{ commit: string | null; rollback: string }> {
  try {
    await client.query("savepoint jobwarden_step");
    return { commit: null, rollback: "rollback to savepoint jobwarden_step" };
  } catch (error) {
    if ((error as { code?: unknown } | null)?.code !== NOT_IN_TRANSACTION) throw error;
  }
  await client.query("begin");
  await client.query("savepoint jobwarden_step");
  return { commit: "commit", rollback: "rollback" };
}

function unlessStopped<T>(stops: readonly AbortSignal[], run: () => Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    for (const stop of stops) {
      stop.throwIfAborted();
      stop.addEventListener("abort", () => reject(stop.reason), { once: true });
    }
    run().then(resolve, reject);
  });
}

import { randomUUID } from "node:crypto";
import { Batcher, type Waiting } from "../../base/batcher.js";
import { DatabaseUnavailableError, EnqueueUnknownError, messageOf, UsageError } from "../../base/errors.js";
import { within } from "../../base/promises.js";
import { retrying } from "../../base/retrying.js";
import type { CallersTransaction } from "../../db/postgres/callers-transaction.js";
import type { Connections } from "../../db/postgres/connections.js";
import { ConnectionLostError, endsSession, isLockConflict, isReadOnly, reason } from "../../db/postgres/faults.js";
import { type DatabaseIdentity, identityColumns } from "../../db/postgres/statements.js";
import { type Sql, sql } from "../../db/sql.js";
import { CALL_TIMEOUT_MS } from "../../db/store.js";
import { drive, only, type Work } from "../../db/work.js";
import type { Enqueued, NewJob } from "../job/new-job.js";
import type { EnqueueStore } from "../store.js";
import {
  BRIEF_LOCK_WAIT_MS,
  claimReceipt,
  insertJobs,
  needsLocks,
  untilUnlocked,
  writeReceipt,
} from "./postgres-insert.js";
import { type Added, addCalls, addJobs, answerOf, chunksOf } from "./queries.js";
import { answerCalls, QueueBatcher } from "./queue-batcher.js";

/** A call with more jobs than this gains nothing from sharing a statement, and its time grows with its size. */
const SMALL_CALL = 200;
const LARGE_LOCK_WAIT_MS = 2_000;
const NOTIFY_IN_TX_EVERY_MS = 100;

interface EnqueueCall {
  jobs: readonly NewJob[];
  /** On the clock of `performance.now()`. */
  deadline: number;
}

type Calls = readonly (readonly NewJob[])[];

/** A receipt holds only the answers, so the refusals of a commit whose reply is lost are kept here. */
interface Commit {
  receipt: string;
  refusals: Added["refusals"];
}

export class PostgresEnqueuer implements Pick<EnqueueStore, "enqueue" | "writeManyJobs"> {
  readonly #connections: Connections;
  readonly #ready: () => Promise<unknown>;
  /** An enqueue's time. Each half has room for a new connection: one to commit, one to look up a lost answer. */
  readonly #callMs: number;
  // Apart, so that plain jobs keep their single round trip.
  readonly #plain = new Batcher<EnqueueCall, Enqueued[]>(1_000, (batch) => this.#sendTogether(batch));
  readonly #keyed = new Batcher<EnqueueCall, Enqueued[]>(1_000, (batch) => this.#sendTogether(batch));
  readonly #limited = new QueueBatcher<EnqueueCall>((batch) => this.#sendTogether(batch));
  readonly #lastInTx = new WeakMap<object, Promise<unknown>>();
  readonly #onOurDatabase = new WeakSet<object>();
  #notifiedInTxAt = Number.NEGATIVE_INFINITY;

  constructor(connections: Connections, ready: () => Promise<unknown>) {
    this.#connections = connections;
    this.#ready = ready;
    this.#callMs = Math.max(CALL_TIMEOUT_MS, 2 * connections.connectMs);
  }

  enqueue(jobs: readonly NewJob[]): Promise<Enqueued[]> {
    const call = { jobs, deadline: performance.now() + this.#callMs };
    if (jobs.length > SMALL_CALL) return this.#sendAlone(call);
    const [first] = jobs;
    // They all need the same lock, so they try again together, on one connection however many they are.
    if (first?.admission) {
      return untilUnlocked(jobs, call.deadline - CALL_TIMEOUT_MS * 0.3, () => this.#limited.add(first.queue, call));
    }
    return (jobs.some(needsLocks) ? this.#keyed : this.#plain).add(call);
  }

  async enqueueIn(tx: CallersTransaction, jobs: readonly NewJob[]): Promise<Enqueued[]> {
    await this.#whenReady(this.#callMs);
    // A transaction does not wait for its own key locks, so calls that share one take turns here.
    const add = () => this.#addIn(tx, jobs);
    const turn = (this.#lastInTx.get(tx.handle) ?? Promise.resolve()).then(add, add);
    this.#lastInTx.set(tx.handle, turn);
    return turn;
  }

  async writeManyJobs<T>(sample: readonly NewJob[], work: () => Work<T>): Promise<T> {
    await this.#whenReady(this.#callMs);
    const send = async () => {
      for (let tries = 1; ; tries++) {
        const receipt = randomUUID();
        let result: T | undefined;
        // The answers are too many for a receipt, so it only tells that the commit happened.
        function* withReceipt() {
          result = yield* work();
          yield* writeReceipt(receipt, []);
          return result;
        }
        try {
          return await this.#connections.transaction(withReceipt(), { mode: "write", lockWaitMs: LARGE_LOCK_WAIT_MS });
        } catch (error) {
          if (!(error instanceof ConnectionLostError)) throw error;
          const until = performance.now() + this.#callMs;
          if (error.mayHaveCommitted && (await this.#recover(receipt, until))) return result as T;
          if (tries === 3) throw this.#unanswered(error);
        }
      }
    };
    // One try can take minutes, so the patience for a lock counts from the first conflict.
    return send().catch((error) => {
      if (!isLockConflict(error)) throw error;
      return untilUnlocked(sample, performance.now() + CALL_TIMEOUT_MS, send);
    });
  }

  async #addIn(tx: CallersTransaction, jobs: readonly NewJob[]): Promise<Enqueued[]> {
    const unanswered = () =>
      new EnqueueUnknownError("The enqueue got no answer within 10 s. Roll the transaction back.");
    const execute = (statement: Sql) => within(CALL_TIMEOUT_MS, tx.execute(statement), unanswered);
    if (!this.#onOurDatabase.has(tx.source)) {
      await this.#requireOurs(await drive(only<DatabaseIdentity>(sql`select ${identityColumns}`), execute));
      this.#onOurDatabase.add(tx.source);
    }
    // Transactions that notify commit one at a time, across the whole server. So few of the application's do, and
    // workers find the other jobs when they next poll.
    const notify = performance.now() - this.#notifiedInTxAt >= NOTIFY_IN_TX_EVERY_MS;
    if (notify) this.#notifiedInTxAt = performance.now();
    return drive(
      addJobs("postgres", jobs, (inserts) => insertJobs(inserts, { receipt: null, notify })),
      execute,
    );
  }

  /** Another database may have our tables too, and would take a job that none of this warden's workers ever sees. */
  async #requireOurs(database: DatabaseIdentity): Promise<void> {
    if (await this.#connections.leadTo(database)) return;
    throw new UsageError(
      `tx is on another database or server than the jobs: it is on "${database.name}", and they are at ` +
        `${this.#connections.location}. Nothing was enqueued. Give the warden your application's database.`,
    );
  }

  async #sendTogether(batch: Waiting<EnqueueCall, Enqueued[]>[]): Promise<void> {
    // A call that has used up most of its time behind another would cut short the time of all the rest.
    const calls = batch.filter((call) => {
      const inTime = call.item.deadline - performance.now() > CALL_TIMEOUT_MS / 5;
      if (!inTime) call.reject(this.#unanswered());
      return inTime;
    });
    if (!calls[0]) return;
    try {
      const deadline = Math.min(...calls.map((call) => call.item.deadline));
      const asked = calls.map((call) => call.item.jobs);
      answerCalls(calls, await this.#send(asked, { deadline, lockWaitMs: BRIEF_LOCK_WAIT_MS, large: false }));
    } catch (error) {
      const concernsAll = error instanceof DatabaseUnavailableError || error instanceof EnqueueUnknownError;
      if (concernsAll || (isLockConflict(error) ? calls[0].item.jobs[0]?.admission : calls.length === 1)) throw error;
      // Each tries again by itself, and the next batch does not wait for that.
      for (const call of calls) call.resolve(this.#sendAlone(call.item));
    }
  }

  async #sendAlone({ jobs, deadline }: EnqueueCall): Promise<Enqueued[]> {
    const large = jobs.length > SMALL_CALL;
    const lockWaitMs = large ? (jobs[0]?.admission ? BRIEF_LOCK_WAIT_MS : LARGE_LOCK_WAIT_MS) : 10;
    const send = () => this.#send([jobs], { deadline, lockWaitMs, large });
    return answerOf(await untilUnlocked(jobs, deadline - CALL_TIMEOUT_MS / 10, send));
  }

  async #send(calls: Calls, options: { deadline: number; lockWaitMs: number; large: boolean }): Promise<Added> {
    const { deadline, lockWaitMs, large } = options;
    await this.#whenReady(deadline - performance.now());
    for (let tries = 1; ; tries++) {
      const commit: Commit = { receipt: randomUUID(), refusals: [] };
      // Half of the time left is kept for finding out what became of an unanswered commit.
      const limit = large ? undefined : (performance.now() + deadline) / 2;
      try {
        return await this.#commit(calls, commit, lockWaitMs, limit);
      } catch (error) {
        if (!(error instanceof ConnectionLostError)) throw error;
        const until = large ? performance.now() + this.#callMs : deadline;
        const answers = error.mayHaveCommitted ? await this.#recover(commit.receipt, until) : null;
        if (answers) return { answers, refusals: commit.refusals };
        if (tries === 3 || deadline - performance.now() < CALL_TIMEOUT_MS / 5) {
          throw this.#unanswered(error);
        }
      }
    }
  }

  async #commit(calls: Calls, commit: Commit, lockWaitMs: number, deadline?: number): Promise<Added> {
    const { receipt } = commit;
    const jobs = calls.flat();
    if (!jobs.some(needsLocks) && chunksOf(jobs).length === 1) {
      const ids = await this.#connections.single(insertJobs(jobs, { receipt, notify: true }), deadline);
      return { answers: ids.map((id) => ({ id, created: true })), refusals: [] };
    }
    function* work() {
      const added = yield* addCalls("postgres", calls);
      commit.refusals = added.refusals;
      if (added.answers.length > 0) yield* writeReceipt(receipt, added.answers);
      return added;
    }
    return this.#connections.transaction(work(), { mode: "write", lockWaitMs, deadline });
  }

  /** The answer of a commit whose reply was lost, or null if it did not happen. */
  #recover(receipt: string, deadline: number): Promise<Enqueued[] | null> {
    const lookUp = () => this.#connections.single(claimReceipt(receipt), deadline);
    return retrying(lookUp, (cause) => {
      if (deadline - performance.now() >= 300 && !this.#connections.dropped) return 200;
      throw new EnqueueUnknownError(
        `The connection broke while the enqueue was committing, so the job may or may not exist. With a key, it is safe to enqueue again. ${messageOf(cause)}`,
        { cause },
      );
    });
  }

  #whenReady(timeoutMs: number): Promise<unknown> {
    return within(timeoutMs, this.#ready(), () => this.#unanswered());
  }

  #unanswered(cause?: ConnectionLostError): Error {
    if (cause && isReadOnly(cause)) return cause;
    const said = cause && endsSession(cause.cause);
    const fault = said ? `ended the connection: ${reason(cause.cause)}` : "did not answer in time";
    const message = `The database at ${this.#connections.location} ${fault}. Nothing was enqueued.`;
    return new DatabaseUnavailableError(message, { cause });
  }
}

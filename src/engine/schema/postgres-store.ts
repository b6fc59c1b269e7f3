import { Calls } from "../../base/calls.js";
import { DatabaseUnavailableError, UsageError } from "../../base/errors.js";
import type { Logger } from "../../base/logger.js";
import { backoffMs, retrying } from "../../base/retrying.js";
import { changeWatchers, sharedListeners } from "../../db/notifications.js";
import { callersTransaction } from "../../db/postgres/callers-transaction.js";
import { Connections } from "../../db/postgres/connections.js";
import { isDeadlock, isLockConflict, isReadOnly } from "../../db/postgres/faults.js";
import { poolForHandlers } from "../../db/postgres/handler-pool.js";
import { listenToPostgres } from "../../db/postgres/listener.js";
import { DEFAULT_SCHEMA } from "../../db/schema-name.js";
import { CALL_TIMEOUT_MS, type MigrateResult } from "../../db/store.js";
import type { Target } from "../../db/target.js";
import type { Work } from "../../db/work.js";
import type { Poll } from "../claim/claim.js";
import { completeAndClaim, poll } from "../claim/postgres-claim.js";
import { refusalLog } from "../enqueue/backpressure/overflows.js";
import { BRIEF_LOCK_WAIT_MS, needsLocks, postgresEnqueuer, untilUnlocked } from "../enqueue/postgres-enqueue.js";
import type { NewJob } from "../job/new-job.js";
import type { Store } from "../store.js";
import { deliverEvents } from "../wait/deliveries.js";
import { postgresEmitter } from "../wait/postgres-events.js";
import { applyMigrations, migrations, onFirstUse, schemaVersion } from "./migrations.js";
import { requireOwnSchema } from "./own-schema.js";

const MIGRATION_TIMEOUT_MS = 60_000;
/** A delivery waits only for workers that are suspending jobs, and one of those may be frozen. */
const DELIVERY_LOCK_WAIT_MS = 500;

export function openPostgres(target: Extract<Target, { dialect: "postgres" }>, logger: Logger): Store {
  const { location, options, schema } = target;
  const handlerPool = poolForHandlers(target, logger);
  const connections = new Connections(location, options, logger, schema);
  const calls = new Calls();
  const watchers = changeWatchers();
  let deaf = false;
  const listeners = sharedListeners((onNotification) =>
    listenToPostgres(options, schema, logger, onNotification, () => (deaf = true)),
  );

  const ready = onFirstUse(async (): Promise<MigrateResult> => {
    await connections.learnServer();
    if (schema !== DEFAULT_SCHEMA) await connections.transaction(requireOwnSchema(target), { mode: "read" });
    return migrate(connections);
  });
  const enqueuer = postgresEnqueuer(connections, ready);
  const emit = postgresEmitter(connections, write);
  const call = <T>(send: () => Promise<T>) => calls.track(() => ready().then(send));

  function write<T>(work: () => Work<T>, lockWaitMs?: number): Promise<T> {
    return retried(() => connections.transaction(work(), { mode: "write", lockWaitMs }));
  }

  function writeJobs<T>(jobs: readonly NewJob[], work: () => Work<T>): Promise<T> {
    if (!jobs.some(needsLocks)) return write(work);
    return untilUnlocked(jobs, performance.now() + CALL_TIMEOUT_MS, () => write(work, BRIEF_LOCK_WAIT_MS));
  }

  async function pollAndDeliver(worker: string, names: readonly string[]): Promise<Poll> {
    let { undelivered, ...found } = await connections.single(poll(worker, names));
    if (undelivered && (await deliver())) ({ undelivered, ...found } = await connections.single(poll(worker, names)));
    return found;
  }

  /** Resolves to whether it woke a job. */
  async function deliver(): Promise<boolean> {
    try {
      return (await write(deliverEvents, DELIVERY_LOCK_WAIT_MS)).length > 0;
    } catch (error) {
      // The events stay undelivered, so the next poll tries again.
      if (isLockConflict(error)) return false;
      throw error;
    }
  }

  const refusals = refusalLog((work) => call(() => write(work)), logger);

  return {
    dialect: "postgres",
    location,
    migrate: () => calls.track(ready),
    read: (work, { alone } = {}) =>
      call(() =>
        alone ? connections.alone(alone, work(), "read") : connections.transaction(work(), { mode: "read" }),
      ),
    write: (work, { alone } = {}) =>
      watchers.after(call(() => (alone ? retried(() => connections.alone(alone, work(), "write")) : write(work)))),
    enqueue: (jobs) => calls.track(() => enqueuer.enqueue(jobs)),
    enqueueIn(tx, use) {
      const transaction = callersTransaction(tx, "enqueue", schema);
      return calls.track(() => use((jobs) => enqueuer.enqueueIn(transaction, jobs)));
    },
    emitIn(tx, use) {
      const transaction = callersTransaction(tx, "emit", schema);
      return calls.track(() => use((event) => enqueuer.emitIn(transaction, event)));
    },
    joinSync(_, name = "enqueue") {
      const given = name === "emit" ? "key, data" : "job, input";
      throw new UsageError(`${name}Sync is for SQLite. On PostgreSQL, use await warden.${name}(${given}, { tx }).`);
    },
    writeEvent: (event, by) => call(() => emit(event, by)),
    writeJobs: (jobs, work) => call(() => writeJobs(jobs, work)),
    writeManyJobs: (sample, work) => calls.track(() => enqueuer.writeManyJobs(sample, work)),
    noteRefusal: (refusal) => refusals.note(refusal),
    completeAndClaim: (request) => watchers.after(call(() => connections.single(completeAndClaim(request)))),
    poll: (worker, names) => call(() => pollAndDeliver(worker, names)),
    transact: (transaction) => handlerPool.transact(transaction),
    listen: (onNotification) => listeners.add(onNotification),
    isDeaf: () => deaf,
    watch: watchers.add,
    closeIdle: () => connections.closeIdle(),
    async close({ atOnce = false } = {}) {
      const settled = Promise.all([refusals.flush(), calls.close()]);
      if (atOnce) {
        connections.drop();
        handlerPool.drop();
      } else await settled;
      await Promise.all([connections.close(), handlerPool.close()]);
    },
  };
}

/** After a deadlock, or on a server that a failover has left read-only, nothing was written, so it is safe to try again. */
function retried<T>(send: () => Promise<T>): Promise<T> {
  return retrying(send, (error, failures) => (failures < 3 && (isDeadlock(error) || isReadOnly(error)) ? 0 : null));
}

/** Brings the tables up to date, in a moment in which nobody else is using them. */
export async function migrate(connections: Connections, list = migrations): Promise<MigrateResult> {
  const version = await connections.transaction(schemaVersion(), { mode: "read" });
  if (version >= list.length) return { from: version, to: version };
  const giveUpAt = performance.now() + MIGRATION_TIMEOUT_MS;
  const options = { mode: "write", statementMs: MIGRATION_TIMEOUT_MS } as const;
  let pauseMs = 0;
  const apply = () => connections.transaction(applyMigrations("postgres", list, pauseMs), options);
  return retrying(apply, (cause, failures) => {
    if (!isLockConflict(cause)) return null;
    pauseMs = backoffMs(failures, 500, 2_000);
    if (performance.now() < giveUpAt) return 0;
    throw new DatabaseUnavailableError(
      `The tables at ${connections.location} need an upgrade, and have been in use for a minute without a break. ` +
        "Nothing was changed. Try again once the long transaction or the backup has ended.",
      { cause },
    );
  });
}

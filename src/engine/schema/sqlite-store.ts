import { Calls } from "../../base/calls.js";
import { UsageError } from "../../base/errors.js";
import type { Logger } from "../../base/logger.js";
import { changeWatchers, parseNotification, sharedListeners } from "../../db/notifications.js";
import { DEFAULT_SCHEMA } from "../../db/schema-name.js";
import { callersTransactions } from "../../db/sqlite/callers-transaction.js";
import { Connection } from "../../db/sqlite/connection.js";
import { wipeFreeSpace } from "../../db/sqlite/file.js";
import { watchOtherProcesses } from "../../db/sqlite/other-processes.js";
import type { MigrateResult } from "../../db/store.js";
import type { Target } from "../../db/target.js";
import { completeAndClaim, poll } from "../claim/sqlite-claim.js";
import { refusalLog } from "../enqueue/backpressure/overflows.js";
import { sqliteEnqueue } from "../enqueue/sqlite-enqueue.js";
import type { Store } from "../store.js";
import { storeEvent } from "../wait/event-writes.js";
import { sqliteEmitter } from "../wait/sqlite-events.js";
import { applyMigrations, onFirstUse, SCHEMA_VERSION, schemaVersion } from "./migrations.js";
import { requireOwnSchema } from "./own-schema.js";

/** `onOpen` gets the connection before its first statement. */
export function openSqlite(
  target: Extract<Target, { dialect: "sqlite" }>,
  logger: Logger,
  onOpen?: (connection: Connection) => void,
): Store {
  const { location, path, schema } = target;
  const calls = new Calls();
  const watchers = changeWatchers();
  const listeners = sharedListeners((hear) =>
    watchOtherProcesses(
      () => open,
      logger,
      () => hear({ kind: "look" }),
    ),
  );
  let open: Connection | undefined;

  const ready = onFirstUse(async (): Promise<{ connection: Connection; migrated: MigrateResult }> => {
    open ??= await Connection.open(path, schema, (payload) => listeners.emit(parseNotification(payload)));
    onOpen?.(open);
    if (schema !== DEFAULT_SCHEMA) await open.read(() => requireOwnSchema(target));
    const version = await open.read(schemaVersion);
    if (version >= SCHEMA_VERSION) return { connection: open, migrated: { from: version, to: version } };
    return { connection: open, migrated: await open.write(() => applyMigrations("sqlite")) };
  });
  const call = <T>(use: (connection: Connection) => Promise<T>) =>
    calls.track(() => ready().then(({ connection }) => use(connection)));

  const write: Store["write"] = (work) => watchers.after(call((connection) => connection.write(work)));
  const join = callersTransactions(path, { name: schema, needed: SCHEMA_VERSION, version: schemaVersion });
  const refusals = refusalLog(write, logger);
  const enqueue = sqliteEnqueue(async (work) => (await ready()).connection.write(work));
  const emit = sqliteEmitter(async (work) => (await ready()).connection.write(work));

  return {
    dialect: "sqlite",
    location,
    migrate: () => calls.track(async () => (await ready()).migrated),
    read: (work) => call((connection) => connection.read(work)),
    write,
    enqueue: (jobs) => calls.track(() => enqueue(jobs)),
    writeJobs: (_, work) => write(work),
    writeManyJobs: (_, work) => call((connection) => connection.writeApart(work)),
    noteRefusal: (refusal) => refusals.note(refusal),
    enqueueIn() {
      throw new UsageError(
        "On SQLite a transaction cannot wait for a promise. Inside it, call warden.enqueueSync(job, input, { tx }).",
      );
    },
    emitIn() {
      throw new UsageError(
        "On SQLite a transaction cannot wait for a promise. Inside it, call warden.emitSync(key, data, { tx }).",
      );
    },
    joinSync(tx, name = "enqueue") {
      calls.requireOpen();
      return join(tx, name);
    },
    writeEvent: (event, by) => watchers.after(calls.track(() => emit(event, by))),
    transact() {
      throw new UsageError(
        "ctx.transaction needs PostgreSQL. On SQLite, use ctx.step and make its writes safe to repeat.",
      );
    },
    completeAndClaim: (request) => write(() => completeAndClaim(request)),
    poll: (worker, names) => call((connection) => connection.read(() => poll(worker, names))),
    listen: (onNotification) => listeners.add(onNotification),
    watch(onChange) {
      const stops = [watchers.add(onChange), listeners.add(onChange)];
      return () => {
        for (const stop of stops) stop();
      };
    },
    wipeFreeSpace: () => call((connection) => wipeFreeSpace((work) => connection.outsideTransaction(work))),
    async close({ atOnce = false } = {}) {
      const settled = Promise.all([refusals.flush(), calls.close()]);
      if (!atOnce) await settled;
      // A call that is still opening the file has no connection yet.
      else void settled.then(() => open?.close());
      open?.close();
    },
  };
}

/**
 * A store for an application's tests, whose time is `now` in epoch milliseconds. A caller's transaction is in another
 * database, which must get no job or event, so one that is made in it is stored here at once.
 */
export async function openMemory(logger: Logger, now: () => number): Promise<Store> {
  let connection: Connection;
  const store = openSqlite(
    { dialect: "sqlite", location: "sqlite::memory:", path: ":memory:", schema: DEFAULT_SCHEMA },
    logger,
    (opened) => {
      opened.useClock(now);
      connection = opened;
    },
  );
  await store.migrate();
  return {
    ...store,
    enqueueIn: (_, use) => use(store.enqueue),
    emitIn: (_, use) => use((event) => store.write(() => storeEvent(event))),
    joinSync: () => (work) => connection.writeNow(work),
  };
}

import { asGiven, orNull, type Readers, readAll } from "../../base/options.js";
import type { Database } from "../../db/store.js";
import type { AdaptedTransaction, PgClient, SqliteDatabase } from "../../db/transaction.js";
import type { GivenRefs } from "../enqueue/options.js";
import { requireOwnEnvironment } from "../enqueue/own-environment.js";
import { readRefs } from "../enqueue/prepare-job.js";
import { readEnvironment, refuseOtherEnvironment } from "../environment.js";
import type { Settings } from "../settings.js";
import type { EnqueueStore } from "../store.js";
import { storeEvent } from "./event-writes.js";
import { type Emitted, prepareEvent } from "./events.js";

/** The options of `emit`. */
export interface EmitOptions {
  /** Who or what the event is about. Erasing by one of these refs erases the event. */
  refs?: GivenRefs;
  /**
   * PostgreSQL: your open transaction, as `enqueue` takes it. The event exists only if that transaction commits. On
   * SQLite, use `emitSync`.
   */
  tx?: PgClient | AdaptedTransaction;
}

/** The options of `emitSync`. */
export interface SyncEmitOptions extends Pick<EmitOptions, "refs"> {
  /** The better-sqlite3 `Database` on which your transaction is open, or `fromDrizzle(tx)`. */
  tx: SqliteDatabase | AdaptedTransaction;
}

export interface Emitter {
  /** Stores an event for 30 days, and wakes the jobs that wait for its key. The first event for a key stands. */
  emit(key: string, data?: unknown, options?: EmitOptions): Promise<Emitted>;
  /** SQLite: stores an event inside your open transaction, which commits or undoes it. Call `migrate` at start-up. */
  emitSync(key: string, data: unknown, options: SyncEmitOptions): Emitted;
}

const REFUSED = "The event was not stored.";

const readers = { refs: orNull(readRefs), tx: asGiven } satisfies Readers<EmitOptions>;

export function createEmitter(store: Database & EnqueueStore, settings: Settings): Emitter {
  return {
    async emit(key, data, options) {
      const { refs, tx } = readAll(options, "emit", readers);
      const event = prepareEvent(key, data, refs, settings.keyring);
      const checkEnvironment = async () => requireOwnEnvironment(store, settings, REFUSED);
      if (tx !== undefined) return await store.emitIn(tx, (emit) => checkEnvironment().then(() => emit(event)));
      if (settings.namesEnvironment) await checkEnvironment();
      return (await store.writeEvent(event)) as Emitted;
    },
    emitSync(key, data, options) {
      const { refs, tx } = readAll(options, "emitSync", readers);
      const event = prepareEvent(key, data, refs, settings.keyring);
      const run = store.joinSync(tx, "emit");
      if (settings.namesEnvironment) refuseOtherEnvironment(REFUSED, run(readEnvironment()), settings);
      return run(storeEvent(event));
    },
  };
}

import type { Logger } from "../../base/logger.js";
import type { Connection } from "../../db/sqlite/connection.js";
import type { Store } from "../../db/store.js";
import { openSqlite } from "./sqlite-store.js";

/**
 * A store for an application's tests, whose time is `now` in epoch milliseconds. A caller's transaction is in another
 * database, which must get no job, so a job that is enqueued in one is stored here at once.
 */
export async function openMemory(logger: Logger, now: () => number): Promise<Store> {
  let connection: Connection;
  const store = openSqlite({ dialect: "sqlite", location: "sqlite::memory:", path: ":memory:" }, logger, (opened) => {
    opened.useClock(now);
    connection = opened;
  });
  await store.migrate();
  return { ...store, enqueueIn: (_, use) => use(store.enqueue), joinSync: () => (work) => connection.writeNow(work) };
}

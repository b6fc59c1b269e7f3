import type { Logger } from "../core/logger.js";
import { openPostgres } from "./postgres/store.js";
import { openSqlite } from "./sqlite/store.js";
import type { Store } from "./store.js";
import type { Target } from "./target.js";

/** Does no I/O: the first call connects and makes the tables. */
export function openStore(target: Target, logger: Logger): Store {
  return target.dialect === "postgres" ? openPostgres(target, logger) : openSqlite(target, logger);
}

/** Closes the store's connections once the calls under way have ended. It stays usable, and its next call connects anew. */
export function reopenStore(store: Store, target: Target, logger: Logger): Promise<void> {
  const { close } = store;
  Object.assign(store, openStore(target, logger));
  return close();
}

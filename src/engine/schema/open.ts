import type { Logger } from "../../base/logger.js";
import type { Target } from "../../db/target.js";
import type { Store } from "../store.js";
import { openPostgres } from "./postgres-store.js";
import { openSqlite } from "./sqlite-store.js";

/** Does no I/O: the first call connects and makes the tables. */
export function openStore(target: Target, logger: Logger): Store {
  return target.dialect === "postgres" ? openPostgres(target, logger) : openSqlite(target, logger);
}

/**
 * Closes the store's connections once the calls under way have ended. It stays usable: a later call is told to `onUse`,
 * and connects anew.
 */
export function reopenStore(store: Store, target: Target, logger: Logger, onUse: () => void): Promise<void> {
  const closing = store.close();
  const { close, ...members } = openStore(target, logger);
  for (const [name, member] of Object.entries(members)) {
    if (typeof member !== "function") continue;
    Reflect.set(store, name, (...args: unknown[]) => {
      onUse();
      return Reflect.apply(member, undefined, args);
    });
  }
  store.close = close;
  return closing;
}

import { setTimeout as sleep } from "node:timers/promises";
import { DatabaseUnavailableError } from "../../base/errors.js";
import type { Connections } from "../../db/postgres/connections.js";
import { isLockConflict } from "../../db/postgres/faults.js";
import type { MigrateResult } from "../../db/store.js";
import { applyMigrations, migrations, schemaVersion } from "./migrations.js";

const MIGRATION_TIMEOUT_MS = 60_000;

/** Brings the tables up to date, in a moment in which nobody else is using them. */
export async function migrate(connections: Connections, list = migrations): Promise<MigrateResult> {
  const version = await connections.transaction(schemaVersion(), { mode: "read" });
  if (version >= list.length) return { from: version, to: version };
  for (const giveUpAt = performance.now() + MIGRATION_TIMEOUT_MS; ; await sleep(100 + 200 * Math.random())) {
    try {
      const options = { mode: "write", statementMs: MIGRATION_TIMEOUT_MS } as const;
      return await connections.transaction(applyMigrations("postgres", list), options);
    } catch (cause) {
      if (!isLockConflict(cause)) throw cause;
      if (performance.now() < giveUpAt) continue;
      throw new DatabaseUnavailableError(
        `The tables at ${connections.location} need an upgrade, and have been in use for a minute without a break. ` +
          "Nothing was changed. Try again once the long transaction or the backup has ended.",
        { cause },
      );
    }
  }
}

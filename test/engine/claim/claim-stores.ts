// Each store's own claim and poll, on a clock that the test sets.
import pg from "pg";
import { onTestFinished } from "vitest";
import { execute } from "../../../src/db/postgres/connections.js";
import { drive } from "../../../src/db/work.js";
import * as postgres from "../../../src/engine/claim/postgres-claim.js";
import { applyMigrations } from "../../../src/engine/schema/migrations.js";
import { openMemory } from "../../../src/engine/schema/sqlite-store.js";

const silent = { debug() {}, info() {}, warn() {}, error() {} };

/** Resolves to a function that opens an empty store, whose time is `clock.now`. One may be open at a time. */
export async function storeOpener(store) {
  if (store.kind === "sqlite") return (clock) => openMemory(silent, () => clock.now);

  const client = new pg.Client((await store.create()).url);
  await client.connect();
  onTestFinished(() => client.end());
  const run = (work) => drive(work, (statement) => execute(client, statement));
  await client.query("begin");
  await run(applyMigrations("postgres"));
  // With `pg_catalog` last in the search path, these take the place of the server's clocks.
  for (const name of ["statement_timestamp", "clock_timestamp"]) {
    await client.query(`create function jobwarden.${name}() returns timestamptz language sql stable
      as $$ select to_timestamp(current_setting('test.now')::float8 / 1000) $$`);
  }
  await client.query("commit");

  return async (clock) => {
    await client.query("begin; set local search_path = jobwarden, pg_catalog");
    // A rollback does not take back the ids that were given out.
    await client.query("alter table jobwarden.key_turns alter column id restart");
    let toldNow;
    async function call(work) {
      if (toldNow !== clock.now) await client.query(`set local test.now = ${clock.now}`);
      toldNow = clock.now;
      return run(work());
    }
    return {
      read: call,
      write: call,
      completeAndClaim: (request) => call(() => postgres.completeAndClaim(request)),
      poll: (worker, names) => call(() => postgres.poll(worker, names)),
      close: () => client.query("rollback"),
    };
  };
}

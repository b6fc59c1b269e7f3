import type { getPrismaClient, ITXClientDenyList } from "@prisma/client/runtime/client";
import type Sqlite from "better-sqlite3";
import type { BetterSQLite3Database } from "drizzle-orm/better-sqlite3";
import type { NodePgDatabase } from "drizzle-orm/node-postgres";
import type { PostgresJsDatabase } from "drizzle-orm/postgres-js";
import type { Knex } from "knex";
import type { Kysely } from "kysely";
import type pg from "pg";
import type postgres from "postgres";
import { fromDrizzle, fromKnex, fromKysely, fromPostgres, fromPrisma } from "../../src/adapters/index.js";
import type { JobContext, Warden } from "../../src/index.js";

declare const warden: Warden;

declare const client: pg.PoolClient;
declare const ctx: JobContext;
await warden.enqueue("mail", 1, { tx: client });
await ctx.transaction("Credit", (tx) => warden.enqueue("mail", 1, { tx }));
// @ts-expect-error enqueueSync is for SQLite.
warden.enqueueSync("mail", 1, { tx: client });

// A generated client is this class with the models added.
declare const prisma: Omit<InstanceType<ReturnType<typeof getPrismaClient>>, ITXClientDenyList>;
await warden.enqueue("mail", 1, { tx: fromPrisma(prisma) });
// @ts-expect-error It needs its adapter.
await warden.enqueue("mail", 1, { tx: prisma });

declare const drizzleOnPg: NodePgDatabase;
await drizzleOnPg.transaction(async (tx) => {
  await warden.enqueue("mail", 1, { tx: fromDrizzle(tx) });
  // @ts-expect-error It needs its adapter.
  await warden.enqueue("mail", 1, { tx });
  // @ts-expect-error That is another library's adapter.
  fromKysely(tx);
});

declare const drizzleOnPostgres: PostgresJsDatabase;
await drizzleOnPostgres.transaction((tx) => warden.enqueueMany("mail", [1], { tx: fromDrizzle(tx) }));

declare const kysely: Kysely<{ orders: { id: number } }>;
await warden.enqueue("mail", 1, { tx: fromKysely(await kysely.startTransaction().execute()) });
await kysely.transaction().execute(async (tx) => {
  await warden.enqueue("mail", 1, { tx: fromKysely(tx) });
  // @ts-expect-error It needs its adapter.
  await warden.enqueue("mail", 1, { tx });
});

declare const knex: Knex;
await knex.transaction(async (tx) => {
  await warden.enqueue("mail", 1, { tx: fromKnex(tx) });
  // @ts-expect-error It needs its adapter.
  await warden.enqueue("mail", 1, { tx });
});

declare const sql: postgres.Sql<{ bigint: bigint }>;
await sql.begin(async (tx) => {
  await warden.enqueue("mail", 1, { tx: fromPostgres(tx) });
  // @ts-expect-error It needs its adapter.
  await warden.enqueue("mail", 1, { tx });
});

declare const sqlite: Sqlite.Database;
warden.enqueueSync("mail", 1, { tx: sqlite });
// @ts-expect-error SQLite needs enqueueSync.
await warden.enqueue("mail", 1, { tx: sqlite });

declare const drizzleOnSqlite: BetterSQLite3Database;
drizzleOnSqlite.transaction((tx) => {
  warden.enqueueSync("mail", 1, { tx: fromDrizzle(tx) });
  // @ts-expect-error It needs its adapter.
  warden.enqueueSync("mail", 1, { tx });
});

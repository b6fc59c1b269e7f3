import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import Sqlite from "better-sqlite3";
import pg from "pg";
import { startPostgres } from "../scripts/postgres.js";

const kinds = {
  postgres: { start: startPostgresStore, connect: connectToPostgres },
  sqlite: { start: startSqliteStore, connect: connectToSqlite },
};

/** Starts each kind of store once. A store makes an empty database for every run. */
export async function startStores(names) {
  const stores = new Map();
  for (const name of new Set(names)) stores.set(name, await kinds[name].start());
  return stores;
}

/** The benchmark's own connection, which sees only what a contender has committed. */
export function connect(kind, url) {
  return kinds[kind].connect(url);
}

async function startPostgresStore() {
  const server = await startPostgres({ durable: true });
  const admin = await connectToPostgres(server.url);
  const [{ server_version }] = await admin.query("SHOW server_version");
  return {
    version: `PostgreSQL ${server_version}`,
    async create() {
      await admin.query("CREATE DATABASE bench");
      return { url: new URL("/bench", server.url).href, remove: () => admin.query("DROP DATABASE bench WITH (FORCE)") };
    },
    async stop() {
      await admin.close();
      await server.stop();
    },
  };
}

async function connectToPostgres(url) {
  const client = new pg.Client({ connectionString: url });
  await client.connect();
  return {
    url,
    kind: "postgres",
    query: async (sql) => (await client.query(sql)).rows,
    // Otherwise the figure depends on whether autovacuum or a checkpoint happens to fall inside the run.
    prepareForTiming: () => client.query("ANALYZE; CHECKPOINT"),
    close: () => client.end(),
  };
}

function startSqliteStore() {
  const folder = mkdtempSync(join(tmpdir(), "jobwarden-bench-"));
  const stop = () => rmSync(folder, { recursive: true, force: true });
  process.once("exit", stop);
  const memory = new Sqlite(":memory:");
  const version = `SQLite ${memory.prepare("SELECT sqlite_version()").pluck().get()}`;
  memory.close();
  return {
    version,
    create() {
      const runFolder = mkdtempSync(join(folder, "run-"));
      return { url: `sqlite:${join(runFolder, "bench.db")}`, remove: () => rmSync(runFolder, { recursive: true }) };
    },
    stop,
  };
}

function connectToSqlite(url) {
  const connection = new Sqlite(url.slice("sqlite:".length));
  return {
    url,
    kind: "sqlite",
    async query(sql) {
      const statement = connection.prepare(sql.replaceAll("jobwarden.", "jobwarden_"));
      return statement.reader ? statement.all() : statement.run();
    },
    prepareForTiming: async () => connection.pragma("wal_checkpoint(TRUNCATE)"),
    close: async () => connection.close(),
  };
}

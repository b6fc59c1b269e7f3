import { mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import Sqlite from "better-sqlite3";

export default { start, connect };

function start() {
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

function connect(url) {
  const path = url.slice("sqlite:".length);
  const connection = new Sqlite(path);
  return {
    url,
    kind: "sqlite",
    async query(sql) {
      const statement = connection.prepare(sql.replaceAll("jobwarden.", "jobwarden_"));
      return statement.reader ? statement.all() : statement.run();
    },
    prepareForTiming: async () => connection.pragma("wal_checkpoint(TRUNCATE)"),
    counters: async () => ({}),
    bytes: async () => statSync(path).size + statSync(`${path}-wal`).size,
    close: async () => connection.close(),
  };
}

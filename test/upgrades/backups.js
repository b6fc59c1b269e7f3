// Backing up and restoring, in the ways that docs/upgrades.md gives.
import { execFile } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import Sqlite from "better-sqlite3";
import pg from "pg";
import { postgresBinaries } from "../../scripts/postgres.js";

const pathOf = (url) => url.slice("sqlite:".length);

/** The bytes of a backup, taken while the database is in use. */
export async function backUp(url) {
  if (!url.startsWith("sqlite:")) {
    const flags = ["--schema=jobwarden", "--inserts", "--no-owner", "--no-privileges"];
    const { stdout } = await promisify(execFile)(join(postgresBinaries(), "pg_dump"), [...flags, url]);
    // Those lines are for psql.
    return Buffer.from(stdout.replace(/^\\(un)?restrict .*\n/gm, ""));
  }
  const folder = mkdtempSync(join(tmpdir(), "jobwarden-backup-"));
  const source = new Sqlite(pathOf(url));
  try {
    source.prepare("vacuum into ?").run(join(folder, "backup.db"));
    return readFileSync(join(folder, "backup.db"));
  } finally {
    source.close();
    rmSync(folder, { recursive: true });
  }
}

/** Into an empty database. */
export async function restore(backup, url) {
  if (url.startsWith("sqlite:")) return writeFileSync(pathOf(url), backup);
  const client = new pg.Client(url);
  await client.connect();
  try {
    // A dump changes the session's settings, and behind a pooler someone else gets the session next.
    await client.query(`${backup}; reset all`);
  } finally {
    await client.end();
  }
}

import { describeSnapshot, isOld } from "../../admin/inspect/old-snapshot.js";
import { DAY, formatDuration } from "../../base/duration.js";
import { formatMemory, MEGABYTE } from "../../base/memory.js";
import { command, counted, sentence } from "../../base/phrases.js";
import type { DoctorFinding, Facts } from "./facts.js";

export const OLD_DEAD_LETTER_MS = 30 * DAY;

const OLDEST_POSTGRES = 14;
/** Four times the size that the log is cut back to. */
const LARGE_WAL_BYTES = 256 * MEGABYTE;

function finder(check: DoctorFinding["check"]) {
  return (severity: DoctorFinding["severity"], problem: string, fix: string): DoctorFinding[] => [
    { check, severity, subjects: [], problem, fix },
  ];
}

export function checkDatabase({ fault, server, inMemory }: Facts): DoctorFinding[] {
  const find = finder("database");
  if (fault !== null) {
    const fix = "Mend that and run doctor again: the checks that need the database were left out.";
    return find("error", sentence(fault), fix);
  }
  if (inMemory) {
    return find("warning", "The database is in memory, so its jobs end with the process.", 'Use "sqlite:PATH".');
  }
  if (!server) return [];
  if (server.version < OLDEST_POSTGRES) {
    const problem = `The server runs PostgreSQL ${server.version}, and jobwarden needs ${OLDEST_POSTGRES} or later.`;
    return find("error", problem, "Upgrade the server.");
  }
  if (server.readOnly) {
    return find("error", "The database is read-only.", "Check that its URL names the primary, and no replica.");
  }
  if (server.encoding === "UTF8" || server.encoding === "SQL_ASCII") return [];
  const problem = `The database's encoding is ${server.encoding}, which cannot hold every error text.`;
  return find("error", problem, "Use a UTF8 database.");
}

export function checkSchema({ schema, server }: Facts): DoctorFinding[] {
  if (!schema || schema.found >= schema.needed) return [];
  const find = finder("schema");
  const problem =
    schema.found === 0
      ? "The database has no jobwarden tables yet"
      : `The tables are at schema version ${schema.found}, and this code needs ${schema.needed}`;
  if (server?.mayCreate === false) {
    const fix = `Run ${command("migrate")} with a role that may, or grant this one CREATE on the schema jobwarden.`;
    return find("error", `${problem}, and this role may not create tables.`, fix);
  }
  const fix = `If it is the right database, run ${command("migrate")}, or leave that to the first process that uses it.`;
  return find("warning", `${problem}.`, fix);
}

export function checkOldSnapshot({ server }: Facts): DoctorFinding[] {
  const snapshot = server?.oldestSnapshot;
  if (!isOld(snapshot)) return [];
  const { fact, fix } = describeSnapshot(snapshot);
  const problem =
    `The ${fact}. ` +
    "Until it ends, the rows of finished jobs cannot be removed, so the tables grow and workers slow down.";
  return finder("old-snapshot")("warning", problem, fix);
}

export function checkSqliteFile({ file }: Facts): DoctorFinding[] {
  if (!file) return [];
  const find = finder("sqlite-file");
  const { path, networkFileSystem, walBytes } = file;
  if (!file.folderExists)
    return find("error", `The folder of ${path} does not exist.`, "Create it, or correct the path.");
  if (!file.writable) {
    const fix = "Check their owner and mode, or run doctor as the user that runs the workers.";
    return find("error", `This user may not write ${path} or its folder.`, fix);
  }
  if (networkFileSystem) {
    const problem = `${path} is on a network file system (${networkFileSystem}), where SQLite's locks can fail and lose jobs.`;
    return find("error", problem, "Move it to a local disk, or use PostgreSQL for several machines.");
  }
  if (walBytes < LARGE_WAL_BYTES) return [];
  return find(
    "warning",
    `The write-ahead log of ${path} has grown to ${formatMemory(walBytes)}, which slows every read.`,
    "End the reader that keeps a transaction open, such as a backup or an sqlite3 shell. The log then shrinks by itself.",
  );
}

export function checkLeaseThreads({ stored }: Facts): DoctorFinding[] {
  return (stored?.processes ?? []).flatMap(({ id, threadFault }): DoctorFinding[] => {
    if (threadFault === null) return [];
    const problem = `The worker ${id} has no lease thread, so a blocked event loop is taken for its death and its jobs run twice. ${sentence(threadFault)}`;
    const fix = 'Mend that cause and restart it. Until then, give jobs that compute for long isolation: "process".';
    return [{ check: "lease-thread", severity: "warning", subjects: [id], problem, fix }];
  });
}

export function checkDeadLetters({ stored }: Facts): DoctorFinding[] {
  return (stored?.oldDeadLetters ?? []).map(({ name, count, oldestMs }) => ({
    check: "dead-letters",
    severity: "warning",
    subjects: [name],
    problem:
      `The job "${name}" has ${counted(count, "dead letter")} older than ${formatDuration(OLD_DEAD_LETTER_MS)}, ` +
      `the oldest from ${formatDuration(oldestMs)} ago.`,
    fix: `Look with ${command("dead", "list", "--name", name)}, then requeue or dismiss them.`,
  }));
}

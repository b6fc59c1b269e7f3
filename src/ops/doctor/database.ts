import { describeSnapshot, isOld } from "../../admin/inspect/old-snapshot.js";
import { formatDuration } from "../../base/duration.js";
import { formatMemory, MEGABYTE } from "../../base/memory.js";
import { command, counted, sentence } from "../../base/phrases.js";
import { writeDuration } from "../export/written.js";
import { jobsOf } from "./config.js";
import { type DoctorFinding, type Facts, OLD_DEAD_LETTER_MS } from "./facts.js";

const OLDEST_POSTGRES = 14;
/** Four times the size that the log is cut back to. */
const LARGE_WAL_BYTES = 256 * MEGABYTE;

const SMALLEST_SAMPLE = 30;
const OUTLIER_FACTOR = 3;
/** A quicker job gets the timeouts of one this slow, so that a pause of its process or its database trips none. */
const QUICKEST_MS = 5_000;
const ROUND_STEPS = [3_600_000, 1_800_000, 600_000, 300_000, 60_000, 30_000, 10_000, 5_000, 1_000];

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
    const fix = `Run ${command("migrate")} with a role that may, or grant this one CREATE on the schema that the config names (by default, jobwarden).`;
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

/** Soft is 1.5 to 2 times the slowest normal run, and hard 3 to 5 times. Null with too few runs. */
export function proposeTimeouts(durations: readonly number[]) {
  if (durations.length < SMALLEST_SAMPLE) return null;
  const sorted = durations.toSorted((a, b) => a - b);
  const p95 = sorted[Math.ceil(sorted.length * 0.95) - 1] ?? 0;
  const normal = sorted.filter((ms) => ms <= OUTLIER_FACTOR * Math.max(p95, 1));
  const slowestMs = normal.at(-1) ?? 0;
  const baseMs = Math.max(slowestMs, QUICKEST_MS);
  return {
    /** The runs that count, and those left out for taking over three times the 95th percentile. */
    runs: normal.length,
    outliers: sorted.length - normal.length,
    slowestMs,
    softMs: roundestBetween(1.5 * baseMs, 2 * baseMs),
    hardMs: roundestBetween(3 * baseMs, 5 * baseMs),
  };
}

function roundestBetween(lowMs: number, highMs: number): number {
  return ROUND_STEPS.map((step) => highMs - (highMs % step)).find((ms) => ms >= lowMs) ?? highMs;
}

export function checkTimeouts(facts: Facts): DoctorFinding[] {
  return jobsOf(facts).flatMap(({ name, timeouts }): DoctorFinding[] => {
    const proposal = proposeTimeouts(facts.stored?.durations.get(name) ?? []);
    if (!proposal) return [];
    const { runs, outliers, slowestMs, softMs, hardMs } = proposal;
    const within = (ms: number | null, low: number, high: number) =>
      ms !== null && ms >= low * slowestMs && ms <= high * Math.max(slowestMs, QUICKEST_MS);
    if (within(timeouts.softMs, 1.5, 2) && within(timeouts.hardMs, 3, 5)) return [];
    const tight = timeouts.hardMs < 1.5 * slowestMs;
    const soft = timeouts.softMs === null ? "not set" : formatDuration(timeouts.softMs);
    const problem =
      `The slowest of ${counted(runs, "normal run")} of "${name}" took ${formatDuration(slowestMs)}` +
      `${outliers > 0 ? ` (${counted(outliers, "outlier")} left out)` : ""}. ` +
      `Its soft timeout is ${soft} and its hard one ${formatDuration(timeouts.hardMs)}` +
      `${tight ? ", so a slightly slower run is aborted" : ""}.`;
    // defineJob refuses a progress timeout that is set beyond the hard one.
    const progress = timeouts.progressMs > hardMs ? ", and keep progress unset or below that" : "";
    const fix = `Set timeouts: { soft: "${writeDuration(softMs)}", hard: "${writeDuration(hardMs)}" }${progress}.`;
    return [{ check: "timeouts", severity: tight ? "warning" : "advice", subjects: [name], problem, fix }];
  });
}

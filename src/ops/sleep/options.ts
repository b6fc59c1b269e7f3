import type { Duration } from "../../base/duration.js";
import { duration, orElse, type Readers, readAll, readList, readSecretUrl } from "../../base/options.js";
import { connectTimeoutOf } from "../../db/postgres/url.js";
import type { Target } from "../../db/target.js";

/** How long a database that sleeps is given to start. */
const DATABASE_START_MS = 20_000;

/** When a worker with nothing to do leaves its PostgreSQL alone. */
export interface IdleOptions {
  /** How long it stays awake after its last job or wake-up call. Default 1 min. */
  sleepAfter?: Duration;
  /** How often it wakes with nothing due, to find what nobody has told it of. Default 1 h. */
  wakeEvery?: Duration;
}

export interface Idle {
  sleepAfterMs: number;
  wakeEveryMs: number;
}

export interface SleepSettings {
  idle: Idle | null;
  wakeUrl: readonly URL[];
}

const idleReaders = {
  sleepAfter: orElse("1m", duration(100)),
  wakeEvery: orElse("1h", duration(1_000)),
} satisfies Readers<IdleOptions>;

export function readIdle(value: unknown, what: string): Idle | null {
  if (value === undefined || value === false) return null;
  const { sleepAfter, wakeEvery } = readAll(value === true ? {} : value, what, idleReaders, ".");
  return { sleepAfterMs: sleepAfter, wakeEveryMs: wakeEvery };
}

export function readWakeUrls(value: unknown, what: string): URL[] {
  return value === undefined || Array.isArray(value)
    ? readList(value, what, readSecretUrl)
    : [readSecretUrl(value, what)];
}

/** What the two options mean for this database. A SQLite file costs nothing to keep awake, so one config can serve both. */
export function resolveSleep({ idle, wakeUrl }: SleepSettings, target: Target): SleepSettings & { target: Target } {
  if (target.dialect === "sqlite") return { idle: null, wakeUrl: [], target };
  if (idle === null) return { idle, wakeUrl, target };
  const connectionTimeoutMillis = Math.max(connectTimeoutOf(target.options), DATABASE_START_MS);
  return { idle, wakeUrl, target: { ...target, options: { ...target.options, connectionTimeoutMillis } } };
}

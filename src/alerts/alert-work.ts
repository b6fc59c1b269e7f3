import { join, type Sql, sql } from "../db/sql.js";
import { digitsOf, only, type Work } from "../db/work.js";
import { anyLeftBehind } from "./cleanup-queries.js";
import { anyDigestDue, anyLeaderless } from "./held-alerts.js";
import { OUTAGE } from "./outage-alarm.js";
import { anyNewlyFailing, anySendable, anyStranded } from "./outbox.js";
import { anyOpen, anyStepDue, silencedForMs } from "./queries.js";

/** Open incidents are looked at this often at least, which applies new settings and mends a clock that was set back. */
const REVIEW_MS = 60_000;

export interface AlertWork {
  check: boolean;
  /** Some rule may find a change. If not, a check is only for the incidents that are open. */
  news: boolean;
  send: boolean;
  copy: boolean;
  /** Some message may be for a channel that is gone. */
  drop: boolean;
  /** How long `database-unreachable` is silenced, which cannot be asked once it matters. */
  outageSilencedMs: number;
}

export interface AlertWatch {
  preconditions: readonly Sql[];
  /** The channels that this process has. */
  channels: readonly string[];
  strandedMs: number;
  checkEveryMs: number;
  /** Any open incident is a reason to check. */
  review?: boolean;
}

/** What there is to do, in one statement that writes nothing. */
export function* findAlertWork(watch: AlertWatch): Work<AlertWork> {
  const conditions = conditionsOf(watch);
  const { digits, silencedMs } = yield* only<{ digits: string; silencedMs: number }>(
    sql`select ${digitsOf(conditions)} as digits, ${silencedForMs(OUTAGE)} as silenced_ms`,
  );
  const [due, news, send, copy, drop] = conditions.map((_, index) => digits[index] === "1") as Five<boolean>;
  return { check: due || news, news, send, copy, drop, outageSilencedMs: silencedMs };
}

/** Holds whenever `findAlertWork` would find anything. It is all that alerting costs while nothing changes. */
export function anyAlertWork(watch: AlertWatch): Sql {
  return join([...conditionsOf(watch), sql`${silencedForMs(OUTAGE)} > 0`], " or ");
}

type Five<T> = [T, T, T, T, T];

function conditionsOf({ preconditions, channels, strandedMs, checkEveryMs, review }: AlertWatch): Five<Sql> {
  const reasons = [
    anyStepDue(checkEveryMs),
    anyNewlyFailing,
    anyDigestDue,
    anyLeaderless,
    review ? anyOpen : sql`(${anyOpen} and ${turnOlderThan("alerts", REVIEW_MS)})`,
    // A database that is full or locked still answers reads. The check then finds out that it takes no writes.
    turnOlderThan("watchdog", 2 * checkEveryMs + 2_000),
  ];
  return [
    join(reasons, " or "),
    join([sql`false`, ...preconditions], " or "),
    anySendable(channels),
    anyStranded(channels, strandedMs),
    anyLeftBehind(channels),
  ];
}

function turnOlderThan(purpose: string, ms: number): Sql {
  return sql`exists (select 1 from jobwarden.task_locks where purpose = ${purpose} and abs(jobwarden.now() - taken_at) > ${ms})`;
}

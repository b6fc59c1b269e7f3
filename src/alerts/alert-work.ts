import { join, type Sql, sql } from "../db/sql.js";
import { only, type Work } from "../db/work.js";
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
  signs: boolean;
  send: boolean;
  copy: boolean;
  /** Some message may be for a channel that is gone. */
  drop: boolean;
  /** How long `database-unreachable` is silenced, which cannot be asked once it matters. */
  outageSilencedMs: number;
}

export interface AlertWatch {
  signs: readonly Sql[];
  /** The channels that this process has. */
  channels: readonly string[];
  strandedMs: number;
  checkEveryMs: number;
  /** Any open incident is a reason to check. */
  review?: boolean;
}

/** What there is to do, in one statement that writes nothing. */
export function* findAlertWork(watch: AlertWatch): Work<AlertWork> {
  return toAlertWork(yield* only(sql`select ${alertWorkColumns(watch)}`));
}

/** The same question as part of another statement. It is all that alerting costs while nothing changes. */
export function alertWorkColumns({ signs, channels, strandedMs, checkEveryMs, review }: AlertWatch): Sql {
  const flag = (condition: Sql) => sql`case when ${condition} then 1 else 0 end`;
  const reasons = [
    anyStepDue(checkEveryMs),
    anyNewlyFailing,
    anyDigestDue,
    anyLeaderless,
    review ? anyOpen : sql`(${anyOpen} and ${turnOlderThan("alerts", REVIEW_MS)})`,
    // A database that is full or locked still answers reads. The check then finds out that it takes no writes.
    turnOlderThan("watchdog", 2 * checkEveryMs + 2_000),
  ];
  return sql`${flag(join(reasons, " or "))} as to_check, ${flag(join([sql`false`, ...signs], " or "))} as to_look,
    ${flag(anySendable(channels))} as to_send, ${flag(anyStranded(channels, strandedMs))} as to_copy,
    ${flag(anyLeftBehind(channels))} as to_drop, ${silencedForMs(OUTAGE)} as silenced_ms`;
}

/** Reads a row that has the `alertWorkColumns`. */
export function toAlertWork(row: object): AlertWork {
  const found = row as Record<"toCheck" | "toLook" | "toSend" | "toCopy" | "toDrop" | "silencedMs", number>;
  return {
    check: found.toCheck === 1 || found.toLook === 1,
    signs: found.toLook === 1,
    send: found.toSend === 1,
    copy: found.toCopy === 1,
    drop: found.toDrop === 1,
    outageSilencedMs: found.silencedMs,
  };
}

function turnOlderThan(purpose: string, ms: number): Sql {
  return sql`exists (select 1 from jobwarden.task_locks where purpose = ${purpose} and abs(jobwarden.now() - taken_at) > ${ms})`;
}

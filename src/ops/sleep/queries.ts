import { randomBytes } from "node:crypto";
import { type Sql, sql } from "../../db/sql.js";
import { databaseTime, first, holds, only, run, type Work, whichHold } from "../../db/work.js";
import { anyJobDue, anyWorkDue, earliestRunAt } from "../../engine/claim/due.js";
import { anyInInbox } from "../../engine/inbox/queries.js";
import { leaseHolds } from "../../engine/recover/workers.js";
import { anyUndelivered } from "../../engine/wait/deliveries.js";
import { extendSpan } from "../../features/monitors/queries.js";
import { readOutlook } from "../../features/schedules/queries.js";
import { nextDeadline } from "./deadlines.js";

const anyOpenWriter = sql`exists (
  select 1 from pg_locks l join pg_class c on c.oid = l.relation
  where l.mode = 'RowExclusiveLock' and l.pid is distinct from pg_backend_pid() and c.relkind = 'r'
    and l.database = (select oid from pg_database where datname = current_database())
    and c.relnamespace = (select relnamespace from pg_class where oid = 'jobwarden.jobs'::regclass))`;

/** There is work, and a worker other than `except` sleeps. */
export function anySleeperNeeded(except = ""): Sql {
  return sql`(exists (select 1 from jobwarden.workers
      where state = 'live' and role = 'worker' and asleep_until > jobwarden.now() and id <> ${except})
    and ${anyWorkDue})`;
}

/** By the words with which the log gives them. */
const reasons = {
  "jobs are due": anyJobDue,
  "jobs are running": sql`exists (select 1 from jobwarden.running)`,
  "jobs that were enqueued from SQL wait to be taken": anyInInbox,
  "events are on their way": anyUndelivered,
  "an alert has not been sent": sql`exists (select 1 from jobwarden.outbox where sent_at is null)`,
  "another process has gone silent": sql`exists (select 1 from jobwarden.workers w where w.state = 'live' and not ${leaseHolds})`,
};

export type ReasonToStay = keyof typeof reasons | "a transaction may be about to add jobs";

export function* findReasonToStay(): Work<ReasonToStay | null> {
  // First and by itself, so that the next statement sees whatever commits in between.
  if (yield* holds(anyOpenWriter)) return "a transaction may be about to add jobs";
  const found = yield* whichHold(reasons);
  return (Object.keys(reasons) as (keyof typeof reasons)[]).find((reason) => found[reason]) ?? null;
}

/** When the next job, tick and deadline are due. `checkedAt` is when the last full check began. */
export function* readDueTimes(checkedAt: number): Work<{ now: number; dueAt: number[] }> {
  const [now, { dueInMs }] = [yield* databaseTime(), yield* readOutlook([])];
  return { now, dueAt: [yield* earliestRunAt(), now + dueInMs, yield* nextDeadline(checkedAt)] };
}

/** False if the process has been declared lost. */
export function* recordSleep(worker: string, until: number, silentAfterMs: number): Work<boolean> {
  const recorded = yield* first(sql`
    update jobwarden.workers set renewed_at = jobwarden.now(), asleep_until = ${until}
    where id = ${worker} and state = 'live' returning id`);
  if (recorded) yield* extendSpan(until + silentAfterMs);
  return recorded !== undefined;
}

/** The leases of the workers that sleep count from now, so one that does not wake is taken as lost. Nobody calls a lone watchdog. */
export function* expectSleepersBack(): Work<void> {
  yield* run(sql`
    update jobwarden.workers set asleep_until = jobwarden.now()
    where state = 'live' and role = 'worker' and asleep_until > jobwarden.now()`);
}

/** Null until a worker with `idle` or `wakeUrl` has started. */
export function* readWakeSecret(): Work<string | null> {
  return (yield* first<{ secret: string }>(sql`select secret from jobwarden.wake_secret`))?.secret ?? null;
}

export function* ensureWakeSecret(): Work<string> {
  const { secret } = yield* only<{ secret: string }>(sql`
    insert into jobwarden.wake_secret as s (id, secret) values (1, ${randomBytes(32).toString("base64url")})
    on conflict (id) do update set secret = s.secret returning secret`);
  return secret;
}

import type { Author } from "../../admin/actions/attribution.js";
import { insertAuditEntry } from "../../admin/actions/audit.js";
import { describeCadence, nextAfter } from "../../base/cadence.js";
import { formatDuration } from "../../base/duration.js";
import { type Dialect, type Sql, sql } from "../../db/sql.js";
import { databaseTime, rows, type Work } from "../../db/work.js";
import { isLive, readDeclarations, readFate } from "../../engine/recover/publishers.js";
import { advanceSchedules, stopSchedule, ticksDue } from "./advance.js";
import type { Schedule } from "./options.js";
import {
  insertSchedule,
  lockSchedule,
  markRetired,
  type Publisher,
  replaceSchedule,
  type StoredSchedule,
} from "./queries.js";

/** A schedule that no live process declares, and whose job a worker runs. */
interface Omitted extends Publisher {
  workerStartedAt: number;
}

/** A process publishes as it registers, so there is more to do only once the publisher of a schedule has gone. */
export const anyPublisherGone = sql`(
  select 1 from jobwarden.schedules s where s.publisher is not null and not ${isLive(sql`s.publisher`)}
  order by s.publisher limit 1) is not null`;

export function* auditSchedule(action: string, name: string, author: Author, detail: string): Work<void> {
  yield* insertAuditEntry({ action: `schedule-${action}`, subject: `schedule ${name}`, detail, ...author });
}

export function summaryOf({ job, policy }: Schedule): string {
  return `${job.name}, ${describeCadence(policy.cadence)}`;
}

/** Writes the schedules for which this process is the live one that started last, and retires those it omits. */
export function* publishSchedules(dialect: Dialect, schedules: readonly Schedule[], processId: string): Work<void> {
  const own = new Map(schedules.map((schedule) => [schedule.name, schedule]));
  const author = { actor: processId, reason: null };
  for (const { name, ...publisher } of own.size > 0 ? yield* namesToPublish(processId) : []) {
    const schedule = own.get(name) as Schedule;
    const old = yield* addOrLock(schedule, publisher, author);
    // Asked again under the lock, since a process that started later may have committed meanwhile.
    if (old && (yield* namesToPublish(processId, name)).length > 0) {
      yield* changeSchedule(dialect, old, schedule, publisher, author);
    }
  }
  for (const { name, ...omitted } of yield* readOmitted(processId)) {
    if (!(yield* retires(omitted))) continue;
    const old = yield* lockSchedule(name);
    if (old?.source !== "config" || old.retiredAt !== null || (yield* isDeclared(name))) continue;
    const now = yield* databaseTime();
    yield* stopSchedule(dialect, old, { retiredAt: now }, now);
    yield* markRetired(name);
    yield* auditSchedule("retire", name, { ...author, reason: "It is no longer in the config." }, summaryOf(old));
  }
}

/** Adds a schedule and gives null, or gives the locked one that has its name. */
export function* addOrLock(
  schedule: Schedule,
  publisher: Publisher | null,
  author: Author,
): Work<StoredSchedule | null> {
  for (;;) {
    const old = yield* lockSchedule(schedule.name);
    if (old) return old;
    if (yield* insertSchedule(schedule, nextAfter(schedule.policy.cadence, yield* databaseTime()), publisher)) {
      yield* auditSchedule("add", schedule.name, author, summaryOf(schedule));
      return null;
    }
  }
}

/** The cursor stays unless the cadence changes, so that a restart neither repeats nor loses a tick. */
export function* changeSchedule(
  dialect: Dialect,
  old: StoredSchedule,
  schedule: Schedule,
  publisher: Publisher | null,
  author: Author,
): Work<void> {
  const now = yield* databaseTime();
  const { cadence } = schedule.policy;
  const restarts = old.retiredAt !== null || JSON.stringify(cadence) !== JSON.stringify(old.policy.cadence);
  // What was due under the old cadence is still run or reported.
  const due = restarts && ticksDue(old, now);
  if (due) yield* advanceSchedules(dialect, [{ schedule: { ...old, job: schedule.job }, due }], now);
  yield* replaceSchedule(schedule, restarts ? nextAfter(cadence, now) : old.nextAt, publisher);

  const changes = changesOf(old, schedule);
  if (old.retiredAt !== null) yield* auditSchedule("add", schedule.name, author, summaryOf(schedule));
  else if (changes.length > 0) yield* auditSchedule("change", schedule.name, author, changes.join("; "));
}

/** A sealed secret reads differently each time, so a change of nothing but a secret is not seen. */
function changesOf(old: Schedule, schedule: Schedule): string[] {
  const settings = ({ job, policy }: Schedule) => [
    `job ${job.name}`,
    describeCadence(policy.cadence),
    `grace ${formatDuration(policy.graceMs)}`,
    `finishWithin ${policy.finishWithinMs === null ? "unset" : formatDuration(policy.finishWithinMs)}`,
    `catchUp ${policy.catchUp}`,
    `overlap ${policy.overlap}`,
  ];
  const before = settings(old);
  return [
    ...settings(schedule).flatMap((now, index) => (now === before[index] ? [] : [`${before[index]} → ${now}`])),
    ...(old.job.input.text === schedule.job.input.text ? [] : ["new input"]),
  ];
}

/** The worker must have replaced the last publisher. One that outlasts a later worker is what a rollback leaves. */
function* retires({ id, publishedAt, workerStartedAt }: Omitted): Work<boolean> {
  const { role, replacedAfter } = yield* readFate(id);
  return workerStartedAt > replacedAfter && (workerStartedAt > publishedAt || role === "worker");
}

export function* isDeclared(name: string): Work<boolean> {
  return (yield* readDeclarations("schedule", sql`d.name = ${name}`)).some(({ live }) => live);
}

/** Rows `o` of `definitions` by which live processes declare the schedule `name`. */
function liveDeclarations(name: Sql): Sql {
  return sql`select 1 from jobwarden.definitions o
    where o.kind = 'schedule' and o.name = ${name} and ${isLive(sql`o.publisher`)}`;
}

/** The schedules that this process should write and has not, by name; with `only`, that one if it should. */
function namesToPublish(publisher: string, only?: string): Work<(Publisher & { name: string })[]> {
  return rows(sql`
    select d.name, d.publisher as id, d.published_at
    from jobwarden.definitions d left join jobwarden.schedules s on s.name = d.name
    where d.kind = 'schedule' and d.publisher = ${publisher} and ${isLive(sql`d.publisher`)}
      and coalesce(s.publisher, '') <> d.publisher and ${only === undefined ? sql`true` : sql`d.name = ${only}`}
      and not exists (${liveDeclarations(sql`d.name`)} and (o.published_at, o.publisher) > (d.published_at, d.publisher))
    order by d.name`);
}

function readOmitted(worker: string): Work<(Omitted & { name: string })[]> {
  return rows(sql`
    select s.name, s.publisher as id, s.published_at, d.published_at as worker_started_at
    from jobwarden.schedules s join jobwarden.definitions d on d.kind = 'job' and d.name = s.job
    where s.publisher is not null and d.publisher = ${worker} and d.runs = 1 and ${isLive(sql`d.publisher`)}
      and not exists (${liveDeclarations(sql`s.name`)}) order by s.name`);
}

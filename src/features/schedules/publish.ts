import { insertAuditEntry, type NewAuditEntry } from "../../admin/actions/audit.js";
import { describeCadence, nextAfter } from "../../base/cadence.js";
import { formatDuration } from "../../base/duration.js";
import type { Dialect } from "../../db/sql.js";
import { databaseTime, type Work } from "../../db/work.js";
import type { Definition } from "../../engine/job/definitions.js";
import { retiresSchedule } from "../../engine/recover/retirement.js";
import { advanceSchedule, stopSchedule, ticksDue } from "./advance.js";
import { insertSchedule, lockSchedule, markRetired, type Publisher, replaceSchedule } from "./queries.js";
import type { Schedule, StoredSchedule } from "./schedule.js";
import { isDeclared, namesToPublish, readOmitted } from "./schedule-publishers.js";

type Author = Pick<NewAuditEntry, "actor" | "reason">;

/** Only the name is published there. The input can hold secrets, and goes into the schedule's own row. */
export function scheduleDefinitions(schedules: readonly Schedule[]): Definition[] {
  return schedules.map(({ name }) => ({ kind: "schedule", name, runs: false, body: {} }));
}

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
  for (const { name, workerStartedAt, ...publisher } of yield* readOmitted(processId)) {
    if (!retiresSchedule({ role: "worker", startedAt: workerStartedAt }, publisher, yield* databaseTime())) continue;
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
  if (due) yield* advanceSchedule(dialect, { schedule: { ...old, job: schedule.job }, due }, now);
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

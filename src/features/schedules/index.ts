import { command } from "../../base/phrases.js";
import { allOf, sql } from "../../db/sql.js";
import type { Task } from "../../engine/recover/task.js";
import type { Feature } from "../feature.js";
import { scheduleErasure } from "./erase.js";
import { prepareSchedule, type ScheduleSettings } from "./options.js";
import { anyPublisherGone, publishSchedules } from "./publish.js";
import { schedulesWithRefs } from "./queries.js";
import { missedRun } from "./rule.js";
import { scheduleTask } from "./task.js";
import { keepRecoveredTicks, withTickSince } from "./tick-queries.js";

/** Makes jobs by the clock, and notices the ticks that were missed. */
export const schedules: Feature<ScheduleSettings> = {
  rules: [missedRun],
  erasure: scheduleErasure,
  // Until its tick has a copy of how it ended.
  keepsJob: sql`(select 1 from jobwarden.ticks t where t.job_id = f.id and t.state = 'enqueued') is not null`,
  *onPrune(jobs, state) {
    if (state === "succeeded") yield* keepRecoveredTicks(jobs.map((job) => job.id));
  },
  // A schedule is a standing order, like code that enqueues. If a cancel stopped it, later work would be lost unnoticed.
  *afterCancelByRefs({ refs, name: job }) {
    const running = allOf(sql`retired_at is null and pause is null`, job !== null && sql`job = ${job}`);
    return (yield* schedulesWithRefs(refs, running)).map(
      ({ name }) =>
        `The schedule "${name}" will make more jobs with these refs. To stop it: ${command("schedules", "pause", name)}`,
    );
  },
  *onJournalRead(entries) {
    const tick = entries.find((entry) => entry.kind === "tick")?.value;
    if (tick) tick.text = yield* withTickSince(tick.text);
  },
  async start(db, settings) {
    const own = await Promise.all(
      [...settings.schedules.values()].map((each) => prepareSchedule(each, settings.keyring)),
    );
    let processId = "";
    const publish = () => publishSchedules(db.dialect, own, processId);
    // Applies this process's config again once a later publisher has gone, so that a rollback takes effect.
    const publishAgain: Task = {
      stage: "feed",
      name: "publish the schedules",
      precondition: anyPublisherGone,
      async runOnce() {
        await db.write(publish);
        return Number.POSITIVE_INFINITY;
      },
    };
    return {
      // Only the name is published. The input can hold secrets, and goes into the schedule's own row.
      definitions: own.map(({ name }) => ({ kind: "schedule", name, runs: false, body: {} })),
      onPublish({ id }) {
        processId = id;
        return publish();
      },
      tasks: [scheduleTask(db, settings), ...(settings.jobs.size > 0 ? [publishAgain] : [])],
    };
  },
};

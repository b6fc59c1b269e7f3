import { command } from "../../base/phrases.js";
import { sql } from "../../db/sql.js";
import type { Feature } from "../feature.js";
import { scheduleErasure } from "./erase.js";
import { prepareSchedule, type ScheduleSettings } from "./options.js";
import { publishSchedules, scheduleDefinitions } from "./publish.js";
import { runningSchedulesWithRefs } from "./queries.js";
import { missedRun } from "./rule.js";
import { publishingTask, scheduleTask } from "./task.js";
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
    return (yield* runningSchedulesWithRefs(refs, job)).map(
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
    return {
      definitions: scheduleDefinitions(own),
      onPublish({ id }) {
        processId = id;
        return publish();
      },
      tasks: [scheduleTask(db, settings), ...(settings.jobs.size > 0 ? [publishingTask(db, publish)] : [])],
    };
  },
};

import { sql } from "../../db/sql.js";
import type { Feature } from "../feature.js";
import { missedRun } from "./rule.js";
import { keepRecoveredTicks, withTickSince } from "./tick-queries.js";
/** Makes jobs by the clock, and notices the ticks that were missed. */
export const schedules: Feature = {
  rules: [missedRun],
  // Until its tick has a copy of how it ended.
  keepsJob: sql`(select 1 from jobwarden.ticks t where t.job_id = f.id and t.state = 'enqueued') is not null`,
  *onPrune(jobs, state) {
    if (state === "succeeded") yield* keepRecoveredTicks(jobs.map((job) => job.id));
  },
  *onJournalRead(entries) {
    const tick = entries.find((entry) => entry.kind === "tick")?.value;
    if (tick) tick.text = yield* withTickSince(tick.text);
  },
};

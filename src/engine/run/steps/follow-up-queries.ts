import { type Dialect, inTexts, sql, tableOf } from "../../../db/sql.js";
import { inChunks, only, rows, run, type Work } from "../../../db/work.js";
import type { Fence } from "../../claim/claim.js";
import { addJobs } from "../../enqueue/queries.js";
import type { Enqueued, NewJob } from "../../job/new-job.js";
import { applyEndings, type JobEnding } from "../../settle/queries.js";
import type { EarlierFollowUp } from "./follow-up-marks.js";

const CHUNK = 5_000;

export interface FollowUp extends Omit<EarlierFollowUp, "jobId"> {
  job: NewJob;
  /** An earlier follow-up that this one may repeat. */
  twin: string | null;
}

export interface FollowUpHistory {
  followUps: EarlierFollowUp[];
  /** How often the handler has called `ctx.snooze`. */
  snoozes: number;
}

export function* readFollowUps(parentId: string): Work<FollowUpHistory> {
  const followUps = yield* rows<EarlierFollowUp>(sql`
    select name as fingerprint, value as job_id, position, parent as step, trail from jobwarden.journal
    where job_id = ${parentId} and kind = 'follow-up'`);
  const { snoozes } = yield* only<{ snoozes: number }>(sql`
    select count(*) as snoozes from jobwarden.attempts where job_id = ${parentId} and outcome = 'snoozed' and error is null`);
  return { followUps, snoozes };
}

/** Enqueues those that the parent has not enqueued before. The parent must be locked. */
export function* addFollowUps(dialect: Dialect, parent: Fence, followUps: readonly FollowUp[]): Work<Enqueued[]> {
  const earlier = yield* inChunks(followUps, CHUNK, (chunk) =>
    rows<{ name: string; value: string }>(sql`
      select name, value from jobwarden.journal
      where job_id = ${parent.id} and kind = 'follow-up' and name ${inTexts(chunk.map((each) => each.fingerprint))}`),
  );
  const answers = new Map(earlier.flat().map(({ name, value }) => [name, { id: value, created: false }]));
  const fresh = followUps.filter((each) => !answers.has(each.fingerprint));
  const jobs = fresh.map((each) => each.job);
  const added = yield* addJobs(dialect, jobs);
  for (const [index, { fingerprint }] of fresh.entries()) answers.set(fingerprint, added[index] as Enqueued);
  yield* holdTwins(parent, fresh, added);
  yield* inChunks(followUps, CHUNK, (chunk) => {
    const table = tableOf(chunk, {
      name: ["text", (each) => each.fingerprint],
      value: ["text", (each) => answers.get(each.fingerprint)?.id ?? null],
      position: ["bigint", (each) => each.position],
      parent: ["text", (each) => each.step],
      trail: ["text", (each) => each.trail],
    });
    // A record of format 1 gets its trail when it is first asked for again.
    return run(sql`
      insert into jobwarden.journal as j (name, value, position, parent, trail, job_id, kind, started_at)
      select f.*, ${parent.id}, 'follow-up', jobwarden.now() from ${table} f where true
      on conflict (job_id, kind, name) do update
      set position = excluded.position, parent = excluded.parent, trail = excluded.trail where j.trail is null`);
  });
  return followUps.map((each) => answers.get(each.fingerprint) as Enqueued);
}

/** Running such a job could double an effect, and dropping it could lose one. So it starts as a dead letter. */
function* holdTwins(parent: Fence, fresh: readonly FollowUp[], added: readonly Enqueued[]): Work<void> {
  const endings = fresh.flatMap(({ twin }, index): JobEnding[] => {
    const { id, created } = added[index] as Enqueued;
    if (twin === null || !created) return [];
    const note =
      `A retry of job ${parent.id} asked for this job, which differs from job ${twin} only in a time or a random value. ` +
      "It has not run. Dismiss it if it is a repeat. To avoid this, make that value in a step.";
    return [{ id, abandoned: false, attempt: null, next: { state: "dead", deadReason: "review", note } }];
  });
  yield* inChunks(endings, CHUNK, applyEndings);
}

import type { StoredValue } from "../../../base/values/stored-value.js";
import { type Dialect, inTexts, type Sql, sql, tableOf } from "../../../db/sql.js";
import { first, inChunks, only, rows, run, type Work } from "../../../db/work.js";
import type { Fence } from "../../claim/claim.js";
import { addJobs } from "../../enqueue/queries.js";
import type { Enqueued, NewJob } from "../../job/new-job.js";
import { applyEndings, type JobEnding } from "../../settle/queries.js";
import { asDuplicate, type EarlierFollowUp, type EarlierFollowUps, firstAnswer } from "./follow-up-marks.js";
import { digest, type StepRecord, stepEntry } from "./journal.js";
import { fromRow, type Row } from "./journal-reads.js";
import { lockFences, writeEntries } from "./journal-writes.js";
import { judgeOnceKey, type OnceKeyAnswer, type Reservation } from "./once-key.js";

const CHUNK = 5_000;

export interface OnceStep extends StepRecord {
  onceKey: string;
}

export interface FollowUp extends Omit<EarlierFollowUp, "jobId"> {
  job: NewJob;
  /** An earlier follow-up that this one may repeat. */
  twin: string | null;
}

/** Waits for the job's lock first, so that a commit which is still on its way is counted. */
export function* hasFinished(fence: Fence, step: string): Work<boolean> {
  yield* lockFences([fence]);
  const found = yield* first(sql`
    select 1 from jobwarden.journal
    where job_id = ${fence.id} and kind = 'step' and name = ${step} and ended_at is not null`);
  return found !== undefined;
}

/** A key often names a customer, and has to outlive the erasure of their data. */
function digestOf({ onceKey }: OnceStep): string {
  return digest(onceKey);
}

function refsOf({ id }: Fence): Sql {
  return sql`(select j.refs from jobwarden.jobs j where j.id = ${id})`;
}

/** Tries to reserve the step's key, and records its start if so. Null if the attempt no longer holds its job. */
export function* startOnceStep(dialect: Dialect, fence: Fence, step: OnceStep): Work<OnceKeyAnswer | null> {
  if (!(yield* lockFences([fence]))(fence)) return null;
  const answer = judgeOnceKey(yield* lockReservation(fence, step), fence.id, step.formerly);
  if (answer.action === "reuse") {
    yield* writeEntries(dialect, fence, [stepEntry(step, answer.value)]);
  } else if (answer.action === "run" || answer.action === "review") {
    const atMostOnce = step.atMostOnce || answer.action === "review";
    yield* run(sql`
      update jobwarden.once_keys set job_id = ${fence.id}, step = ${step.name}, worker = ${fence.worker},
        claim = ${fence.claim}, at_most_once = ${Number(atMostOnce)}, refs = ${refsOf(fence)},
        name = (select j.name from jobwarden.jobs j where j.id = ${fence.id})
      where key = ${digestOf(step)}`);
    yield* writeEntries(dialect, fence, [stepEntry({ ...step, atMostOnce }, null)]);
  }
  return answer;
}

/** A key that nobody holds becomes the asker's. */
function* lockReservation(fence: Fence, step: OnceStep): Work<Reservation> {
  yield* run(sql`
    insert into jobwarden.once_keys as k (key, job_id, step, worker, claim, at_most_once, refs)
    values (${digestOf(step)}, ${fence.id}, ${step.name}, ${fence.worker}, ${fence.claim}, ${Number(step.atMostOnce)},
      ${refsOf(fence)})
    on conflict (key) do update set claim = k.claim`);
  const row = yield* only<Row<Reservation>>(sql`
    select cast(k.job_id as text) as job_id, k.step, k.at_most_once, k.value as text, k.secrets,
      case when j.worker = k.worker and j.claim = k.claim then 'running' when j.id is not null then 'unfinished'
        when f.state = 'dead' then 'dead' else 'gone' end as holder
    from jobwarden.once_keys k
    left join jobwarden.jobs j on j.id = k.job_id left join jobwarden.finished f on f.id = k.job_id
    where k.key = ${digestOf(step)}`);
  return fromRow(row);
}

/** Ends a job's reservation for a step: with its result if it was done, or with null to free the key. */
export function* settleOnceKey(jobId: string, step: string, value: StoredValue | null): Work<void> {
  const reserved = sql`done_at is null and job_id = ${jobId} and step = ${step}`;
  yield* run(
    value
      ? sql`update jobwarden.once_keys set done_at = jobwarden.now(), value = ${value.text}, secrets = ${value.secrets} where ${reserved}`
      : sql`delete from jobwarden.once_keys where ${reserved}`,
  );
}

/** Stores what the schema made of a running job's input. Returns whether the attempt still held the job. Safe to repeat. */
export function* keepInput({ id, worker, claim }: Fence, input: StoredValue): Work<boolean> {
  const kept = yield* rows(sql`
    update jobwarden.jobs set secrets = ${input.secrets}
    where id = cast(${id} as bigint) and worker = ${worker} and claim = ${claim} returning 1 as kept`);
  return kept.length > 0;
}

/** How often the job's handler has called `ctx.snooze`. */
export function snoozesOf(jobId: string): Sql {
  return sql`(select count(*) from jobwarden.attempts where job_id = ${jobId} and outcome = 'snoozed' and error is null)`;
}

/** Up to `most` of those that the job has made since its last snooze. The others belong to a run that has ended. */
export function* readFollowUps(parentId: string, most: number): Work<EarlierFollowUps> {
  const all = sql`jobwarden.journal where job_id = ${parentId} and kind = 'follow-up'`;
  const { snoozes, lastPosition } = yield* only<Omit<EarlierFollowUps, "followUps">>(
    sql`select ${snoozesOf(parentId)} as snoozes, (select coalesce(max(position), 0) from ${all}) as last_position`,
  );
  const followUps = yield* rows<EarlierFollowUp>(sql`
    select name as fingerprint, value as job_id, position, parent as step, trail from ${all}
      and (trail is null or replace(trail, '}', ',') like ${`%"snoozes":${snoozes},%`}) limit ${most}`);
  return { followUps, snoozes, lastPosition };
}

/** Enqueues those that the parent has not enqueued before. The parent must be locked. */
export function* addFollowUps(dialect: Dialect, parent: Fence, followUps: readonly FollowUp[]): Work<Enqueued[]> {
  const earlier = yield* inChunks(followUps, CHUNK, (chunk) =>
    rows<Pick<EarlierFollowUp, "fingerprint" | "jobId" | "trail">>(sql`
      select name as fingerprint, value as job_id, trail from jobwarden.journal
      where job_id = ${parent.id} and kind = 'follow-up' and name ${inTexts(chunk.map((each) => each.fingerprint))}`),
  );
  const answers = new Map(earlier.flat().map((each) => [each.fingerprint, firstAnswer(each)]));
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
      trail: [
        "text",
        ({ fingerprint, trail }) => (trail === null || answers.get(fingerprint)?.created ? trail : asDuplicate(trail)),
      ],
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
      `When job ${parent.id} ran again, it asked for this job, which differs from job ${twin} in a value such as a time or a random id. ` +
      "It has not run. Dismiss it if it is a repeat. To avoid this, make that value in a step.";
    return [{ id, abandoned: false, attempt: null, next: { state: "dead", deadReason: "review", note } }];
  });
  yield* inChunks(endings, CHUNK, applyEndings);
}

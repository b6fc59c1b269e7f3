import type { StoredValue } from "../../../base/values/stored-value.js";
import { type Dialect, forUpdate, inIds, inTexts, joinHint, type Sql, sql, tableOf } from "../../../db/sql.js";
import { databaseTime, first, inChunks, only, rows, run, type Work } from "../../../db/work.js";
import type { Fence } from "../../claim/claim.js";
import { addJobs } from "../../enqueue/queries.js";
import type { Hooks } from "../../hooks.js";
import type { Enqueued, NewJob } from "../../job/new-job.js";
import { withPresentState } from "../../settle/on-dead-queries.js";
import { applyEndings, type JobEnding } from "../../settle/queries.js";
import { readWaitStates } from "../../wait/queries.js";
import type { WaitState } from "../../wait/wait.js";
import { asDuplicate, type EarlierFollowUp, firstAnswer } from "./follow-up-marks.js";
import { digest, type JournalEntry, type Position, type StepRecord, stepEntry } from "./journal.js";
import { judgeOnceKey, type OnceKeyAnswer, type Reservation } from "./once-key.js";
import { trailOf } from "./path.js";

const CHUNK = 5_000;

/** In an upsert into `journal as j`: a later checkpoint of the same attempt is stored. See `checkpointEntry`. */
export const isOvertaken = sql`(j.kind = 'checkpoint' and coalesce(j.trail, '') = excluded.trail and j.position > excluded.position)`;

/** A sign of life from an attempt, with what it has to save. */
export interface JournalWrite {
  fence: Fence;
  /**
   * How long ago the handler gave the sign. Writes are merged, and a late one must not make a job look livelier.
   * Null for entries that come with no sign.
   */
  ageMs: number | null;
  /** Null for a bare heartbeat. */
  position: Position | null;
  entries: readonly JournalEntry[];
}

export interface OnceStep extends StepRecord {
  onceKey: string;
}

export interface FollowUp extends Omit<EarlierFollowUp, "jobId"> {
  job: NewJob;
  /** An earlier follow-up that this one may repeat. */
  twin: string | null;
}

/** A journal entry or a reservation as it is selected. */
type Row<T> = Omit<T, "atMostOnce" | "value"> & { atMostOnce: number; text: string | null; secrets: string | null };

function fromRow<Read extends Row<unknown>>({ atMostOnce, text, secrets, ...rest }: Read) {
  return { ...rest, atMostOnce: atMostOnce === 1, value: text === null ? null : { text, secrets } };
}

/** Locks the jobs, and returns a test for whether an attempt still holds its job. */
export function* lockFences(fences: readonly Fence[]): Work<(fence: Fence) => boolean> {
  const jobs = yield* rows<Fence>(sql`
    select cast(j.id as text) as id, worker, claim from jobwarden.jobs j
    where j.id ${inIds(fences.map((fence) => fence.id))} order by j.id ${forUpdate}`);
  const byId = new Map(jobs.map((job) => [job.id, job]));
  return ({ id, worker, claim }) => byId.get(id)?.worker === worker && byId.get(id)?.claim === claim;
}

/** Locks the job and records a sign of life. False if the attempt no longer holds its job. */
export function* noteAlive(fence: Fence): Work<boolean> {
  if (!(yield* lockFences([fence]))(fence)) return false;
  yield* run(sql`update jobwarden.jobs set moved_at = jobwarden.now() where id = ${fence.id}`);
  return true;
}

/** Commits these entries, by default with a sign of life. False if the attempt no longer holds its job. */
export function* writeEntries(fence: Fence, entries: readonly JournalEntry[], ageMs: 0 | null = 0): Work<boolean> {
  const [held] = yield* writeJournal([{ fence, ageMs, position: null, entries }]);
  return held === true;
}

/** Applies the writes in order. Returns for each whether its attempt still held the job. Safe to repeat. */
export function* writeJournal(writes: readonly JournalWrite[]): Work<boolean[]> {
  const holds = yield* lockFences(writes.map((write) => write.fence));
  const accepted = writes.filter((write) => holds(write.fence));
  if (accepted.length > 0) {
    const now = yield* databaseTime();
    yield* noteMovement(accepted, now);
    yield* saveEntries(accepted, now);
  }
  return writes.map((write) => holds(write.fence));
}

function* noteMovement(writes: readonly JournalWrite[], now: number): Work<void> {
  const jobs = new Map<string, { id: string; at: number; progress: string | null; journaled: number }>();
  for (const { fence, ageMs, position, entries } of writes) {
    const before = jobs.get(fence.id);
    const at = ageMs === null ? (before?.at ?? 0) : now - Math.max(0, Math.floor(ageMs) - 1);
    const progress = position ? JSON.stringify({ ...position, at }) : (before?.progress ?? null);
    jobs.set(fence.id, {
      id: fence.id,
      at,
      progress,
      journaled: before?.journaled || Number(entries.some(isForRetries)),
    });
  }
  const table = tableOf([...jobs.values()], {
    job_id: ["bigint", (job) => job.id],
    at: ["bigint", (job) => job.at],
    progress: ["text", (job) => job.progress],
    journaled: ["bigint", (job) => job.journaled],
  });
  yield* run(sql`
    update jobwarden.jobs as j set moved_at = case when w.at > j.moved_at then w.at else j.moved_at end,
      progress = coalesce(w.progress, j.progress), journaled = j.journaled | w.journaled
    from ${table} w where j.id = w.job_id ${joinHint(sql`j.id ${inIds([...jobs.keys()])}`)}`);
}

function* saveEntries(writes: readonly JournalWrite[], now: number): Work<void> {
  const latest = new Map(
    writes.flatMap(({ fence: { id }, entries }) =>
      entries.map((entry) => [`${id} ${entry.kind} ${entry.name}`, { id, ...entry }]),
    ),
  );
  if (latest.size === 0) return;
  const table = tableOf([...latest.values()], {
    job_id: ["bigint", (entry) => entry.id],
    kind: ["text", (entry) => entry.kind],
    name: ["text", (entry) => entry.name],
    position: ["bigint", (entry) => entry.position],
    parent: ["text", (entry) => entry.parent ?? null],
    at_most_once: ["bigint", (entry) => Number(entry.atMostOnce)],
    ended_at: ["bigint", (entry) => entry.value && now],
    value: ["text", (entry) => entry.value?.text ?? null],
    secrets: ["text", (entry) => entry.value?.secrets ?? null],
    trail: ["text", (entry) => entry.trail ?? null],
  });
  // A finished step is never reopened: a transaction step can have committed although its attempt saw an error.
  yield* run(sql`
    insert into jobwarden.journal as j (job_id, kind, name, position, parent, at_most_once, ended_at, value, secrets, trail,
      started_at)
    select e.*, ${now} from ${table} e where true
    on conflict (job_id, kind, name) do update set position = excluded.position, at_most_once = excluded.at_most_once,
      ended_at = excluded.ended_at, value = excluded.value, secrets = excluded.secrets, trail = excluded.trail,
      started_at = case when excluded.ended_at is null then excluded.started_at else j.started_at end
    where (j.ended_at is null or j.kind <> 'step') and not ${isOvertaken}`);
}

function isForRetries({ kind }: JournalEntry): boolean {
  return kind !== "calls" && kind !== "hidden-failure" && kind !== "log" && kind !== "throttle";
}

/** Waits for the job's lock first, so that a commit which is still on its way is counted. */
export function* hasFinished(fence: Fence, step: string): Work<boolean> {
  yield* lockFences([fence]);
  const found = yield* first(sql`
    select 1 from jobwarden.journal
    where job_id = ${fence.id} and kind = 'step' and name = ${step} and ended_at is not null`);
  return found !== undefined;
}

export function* readJournal(jobId: string, hooks: readonly Hooks[]): Work<JournalEntry[]> {
  const entries = yield* rows<Row<JournalEntry>>(sql`
    select kind, name, position, parent, at_most_once, value as text, secrets, trail from jobwarden.journal
    where job_id = ${jobId} and kind in ('step', 'checkpoint', 'batch', 'tick', 'death', 'failure', 'needed', 'excused')`);
  const death = entries.find((entry) => entry.kind === "death");
  if (death?.text) death.text = yield* withPresentState(death.text);
  const journal: JournalEntry[] = entries.map(fromRow);
  for (const state of yield* waitStatesOf(jobId, journal)) {
    journal.push({
      kind: "wait",
      name: state.step,
      position: 0,
      atMostOnce: false,
      value: { text: JSON.stringify(state), secrets: null },
    });
  }
  for (const { onJournalRead } of hooks) if (onJournalRead) yield* onJournalRead(journal);
  return journal;
}

/** They reach the handler as entries of kind `wait`, which are not stored. */
function* waitStatesOf(jobId: string, journal: readonly JournalEntry[]): Work<WaitState[]> {
  const waits = journal.filter(({ kind, trail }) => kind === "step" && trail?.includes('"wait":'));
  if (waits.length === 0) return [];
  const finished = waits.filter((entry) => entry.value && trailOf(entry).wait === "jobs").map(({ name }) => name);
  return yield* readWaitStates(jobId, { finished });
}

/** A key often names a customer, and has to outlive the erasure of their data. */
function digestOf({ onceKey }: OnceStep): string {
  return digest(onceKey);
}

function refsOf({ id }: Fence): Sql {
  return sql`(select j.refs from jobwarden.jobs j where j.id = ${id})`;
}

/** Tries to reserve the step's key, and records its start if so. Null if the attempt no longer holds its job. */
export function* startOnceStep(fence: Fence, step: OnceStep): Work<OnceKeyAnswer | null> {
  if (!(yield* lockFences([fence]))(fence)) return null;
  const answer = judgeOnceKey(yield* lockReservation(fence, step), fence.id, step.formerly);
  if (answer.action === "reuse") {
    yield* writeEntries(fence, [stepEntry(step, answer.value)]);
  } else if (answer.action === "run" || answer.action === "review") {
    const atMostOnce = step.atMostOnce || answer.action === "review";
    yield* run(sql`
      update jobwarden.once_keys set job_id = ${fence.id}, step = ${step.name}, worker = ${fence.worker},
        claim = ${fence.claim}, at_most_once = ${Number(atMostOnce)}, refs = ${refsOf(fence)},
        name = (select j.name from jobwarden.jobs j where j.id = ${fence.id})
      where key = ${digestOf(step)}`);
    yield* writeEntries(fence, [stepEntry({ ...step, atMostOnce }, null)]);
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

/** `snoozes` is how often the handler has called `ctx.snooze`. */
export function* readFollowUps(parentId: string): Work<{ followUps: EarlierFollowUp[]; snoozes: number }> {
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

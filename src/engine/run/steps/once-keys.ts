import { createHash } from "node:crypto";
import type { StoredValue } from "../../../base/values/stored-value.js";
import { type Sql, sql } from "../../../db/sql.js";
import { only, run, type Work } from "../../../db/work.js";
import type { Fence } from "../../claim/claim.js";
import { type StepRecord, stepEntry } from "./journal.js";
import { judgeOnceKey, type OnceVerdict, type Reservation } from "./once-key.js";
import { lockFences, writeJournal } from "./queries.js";

export interface OnceStep extends StepRecord {
  onceKey: string;
}

/** A key often names a customer, and has to outlive the erasure of their data. */
function digestOf({ onceKey }: OnceStep): string {
  return createHash("sha256").update(onceKey).digest("base64url");
}

function refsOf({ id }: Fence): Sql {
  return sql`(select j.refs from jobwarden.jobs j where j.id = ${id})`;
}

/** Tries to reserve the step's key, and records its start if so. Null if the attempt no longer holds its job. */
export function* startOnceStep(fence: Fence, step: OnceStep): Work<OnceVerdict | null> {
  if (!(yield* lockFences([fence]))(fence)) return null;
  const verdict = judgeOnceKey(yield* lockReservation(fence, step), fence.id, step.formerly);
  if (verdict.action === "reuse") {
    yield* writeJournal([{ fence, ageMs: 0, position: null, entries: [stepEntry(step, verdict.value)] }]);
  } else if (verdict.action === "run" || verdict.action === "review") {
    const atMostOnce = step.atMostOnce || verdict.action === "review";
    yield* run(sql`
      update jobwarden.once_keys set job_id = ${fence.id}, step = ${step.name}, worker = ${fence.worker},
        claim = ${fence.claim}, at_most_once = ${Number(atMostOnce)}, refs = ${refsOf(fence)}
      where key = ${digestOf(step)}`);
    yield* writeJournal([{ fence, ageMs: 0, position: null, entries: [stepEntry({ ...step, atMostOnce }, null)] }]);
  }
  return verdict;
}

/** A key that nobody holds becomes the asker's. */
function* lockReservation(fence: Fence, step: OnceStep): Work<Reservation> {
  yield* run(sql`
    insert into jobwarden.once_keys as k (key, job_id, step, worker, claim, at_most_once, refs)
    values (${digestOf(step)}, ${fence.id}, ${step.name}, ${fence.worker}, ${fence.claim}, ${Number(step.atMostOnce)},
      ${refsOf(fence)})
    on conflict (key) do update set claim = k.claim`);
  type Row = Pick<Reservation, "jobId" | "step" | "holder"> & {
    atMostOnce: number;
    text: string | null;
    secrets: string | null;
  };
  const { text, secrets, atMostOnce, ...row } = yield* only<Row>(sql`
    select cast(k.job_id as text) as job_id, k.step, k.at_most_once, k.value as text, k.secrets,
      case when j.worker = k.worker and j.claim = k.claim then 'running' when j.id is not null then 'unfinished'
        when f.state = 'dead' then 'dead' else 'gone' end as holder
    from jobwarden.once_keys k
    left join jobwarden.jobs j on j.id = k.job_id left join jobwarden.finished f on f.id = k.job_id
    where k.key = ${digestOf(step)}`);
  return { ...row, atMostOnce: atMostOnce === 1, value: text === null ? null : { text, secrets } };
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

import type { NewJob } from "../../core/new-job.js";
import { indexRefs } from "../refs.js";
import { notify, sql } from "../sql.js";
import { databaseTime, only, run, type Work } from "../work.js";

export function* insertJobs(jobs: readonly NewJob[]): Work<string[]> {
  const now = yield* databaseTime();
  const firstDue = new Map<string, number>();
  for (const job of jobs) {
    const runAt = job.runAt ?? now + job.delayMs;
    yield sql`
      insert into jobwarden.jobs (uuid, name, queue, priority, rank, created_at, run_at, input, secrets, refs, key,
        keep_key_ms, after_id, group_key, batch_id, batch_items, trace)
      values (${job.uuid}, ${job.name}, ${job.queue}, ${job.priority}, ${job.priority}, ${now}, ${runAt},
        ${job.input.text}, ${job.input.secrets}, ${job.refs && JSON.stringify(job.refs)}, ${job.key}, ${job.keepKeyMs},
        ${job.afterId}, ${job.groupKey}, ${job.batch?.id ?? null}, ${job.batch?.items ?? null}, ${job.trace ?? null})`;
    const lane = `${job.priority} ${job.name}`;
    firstDue.set(lane, Math.min(runAt, firstDue.get(lane) ?? runAt));
  }
  // With one writer, the ids are consecutive.
  const last = yield* only<{ id: string }>(sql`select cast(last_insert_rowid() as text) as id`);
  const firstId = BigInt(last.id) - BigInt(jobs.length - 1);
  const inserted = jobs.map((job, index) => ({ id: String(firstId + BigInt(index)), refs: job.refs }));
  yield* indexRefs(inserted);
  for (const [lane, runAt] of firstDue) yield* run(sql`select ${notify(sql`${`due ${runAt} ${lane}`}`)}`);
  return inserted.map((job) => job.id);
}

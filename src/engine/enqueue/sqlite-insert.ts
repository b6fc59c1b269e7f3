import { join, literal, notify, sql } from "../../db/sql.js";
import { databaseTime, only, run, type Work } from "../../db/work.js";
import type { NewJob } from "../job/new-job.js";
import { indexRefs } from "../job/refs.js";
import { enqueuedColumnNames } from "../schema/job-tables.js";
import { optionalReaders, type ReadColumn } from "./columns.js";

export function* insertJobs(jobs: readonly NewJob[]): Work<string[]> {
  const [first] = jobs;
  if (!first) return [];
  const now = yield* databaseTime();
  const dueAt = (job: NewJob) => job.runAt ?? now + job.delayMs;
  const varying: ReadColumn[] = [];
  // Binding a value costs more than storing it, so what all jobs share is bound once, and the rest comes as JSON.
  const column = (read: ReadColumn) => {
    const common = read(first);
    return jobs.every((job) => read(job) === common)
      ? sql`${common}`
      : sql`value ->> ${literal(varying.push(read) - 1)}`;
  };
  const priority = column((job) => job.priority);
  const values = sql`${column((job) => job.uuid)}, ${column((job) => job.name)}, ${column((job) => job.queue)}, ${priority},
    ${priority}, ${now}, ${column(dueAt)}, ${column((job) => job.input.text)}, ${join(optionalReaders.map(column), ", ")}`;
  yield* run(sql`
    insert into jobwarden.jobs (${enqueuedColumnNames})
    select ${values} from jsonb_each(${JSON.stringify(jobs.map((job) => varying.map((read) => read(job))))})`);

  const firstDue = new Map<string, number>();
  for (const job of jobs) {
    const lane = `${job.priority} ${job.name}`;
    firstDue.set(lane, Math.min(dueAt(job), firstDue.get(lane) ?? Number.POSITIVE_INFINITY));
  }
  // With one writer, the ids are consecutive.
  const last = yield* only<{ id: string }>(sql`select cast(last_insert_rowid() as text) as id`);
  const firstId = BigInt(last.id) - BigInt(jobs.length - 1);
  const inserted = jobs.map((job, index) => ({ id: String(firstId + BigInt(index)), refs: job.refs }));
  yield* indexRefs(inserted);
  for (const [lane, runAt] of firstDue) yield* run(sql`select ${notify(sql`${`due ${runAt} ${lane}`}`)}`);
  return inserted.map((job) => job.id);
}

import type { Enqueued, NewJob } from "../core/new-job.js";
import { type KeyHolder, keyOf, planKeys } from "../core/unique-keys.js";
import { hintDue } from "./hints.js";
import { keyHolders, lockKeys, lockUnstarted, type NamedKey } from "./keys.js";
import { reindexRefs } from "./refs.js";
import { type Dialect, inIds, type Sql, sql, tableOf } from "./sql.js";
import { run, type Work } from "./work.js";

const CHUNK_JOBS = 5_000;
const CHUNK_CHARACTERS = 8_000_000;

/** Inserts jobs with their refs, hints at them, and returns their ids in order. */
export type Insert = (jobs: readonly NewJob[]) => Work<string[]>;

/** Splits jobs so that no one statement is large. */
export function chunksOf(jobs: readonly NewJob[]): NewJob[][] {
  const chunks: NewJob[][] = [];
  let size = 0;
  for (const job of jobs) {
    const chunk = chunks.at(-1);
    if (chunk && chunk.length < CHUNK_JOBS && size < CHUNK_CHARACTERS) {
      chunk.push(job);
    } else {
      chunks.push([job]);
      size = 0;
    }
    size += job.input.text.length + (job.input.secrets?.length ?? 0);
  }
  return chunks;
}

/** Adds jobs within the current transaction, under the rules for unique keys. */
export function* addJobs(dialect: Dialect, jobs: readonly NewJob[], insert: Insert): Work<Enqueued[]> {
  const answers: Enqueued[][] = [];
  for (const chunk of chunksOf(jobs)) {
    const plan = planKeys(chunk, yield* lockHolders(dialect, chunk));
    yield* replaceJobs(plan.replacements);
    const ids = plan.inserts.length > 0 ? yield* insert(plan.inserts) : [];
    answers.push(
      plan.answers.map((answer) =>
        "id" in answer
          ? { id: answer.id, created: false }
          : { id: ids[answer.insert] as string, created: answer.created },
      ),
    );
  }
  return answers.flat();
}

function* lockHolders(dialect: Dialect, jobs: readonly NewJob[]): Work<KeyHolder[]> {
  const keys = new Map<string, NamedKey>();
  const replacing = new Set<string>();
  for (const job of jobs) {
    if (job.key === null) continue;
    keys.set(keyOf(job), { name: job.name, key: job.key });
    if (job.replace) replacing.add(keyOf(job));
  }
  yield* lockKeys(dialect, [...keys.values()]);
  const holders = yield* keyHolders([...keys.values()]);
  const editable = (holder: KeyHolder) => holder.stage === "unstarted" && replacing.has(keyOf(holder));
  const locked = yield* lockUnstarted(holders.filter(editable).map((holder) => holder.id));
  return holders.map((holder) =>
    editable(holder) && !locked.has(holder.id) ? { ...holder, stage: "started" } : holder,
  );
}

function* replaceJobs(replacements: ReadonlyMap<string, NewJob>): Work<void> {
  if (replacements.size === 0) return;
  const jobs = [...replacements].map(([id, job]) => ({ ...job, id }));
  const ids = [...replacements.keys()];
  yield* run(sql`
    update jobwarden.jobs as j set input = n.input, secrets = n.secrets, refs = n.refs, priority = n.priority,
      rank = n.priority, run_at = coalesce(n.run_at, jobwarden.now() + n.delay_ms), keep_key_ms = n.keep_key_ms,
      group_key = n.group_key
    from ${newJobTable(jobs, (job) => job.id)} n where j.id = n.other_id and j.id ${inIds(ids)}`);
  yield* reindexRefs(jobs);
  yield* hintDue(ids);
}

/** New jobs as a table. `other_id` is the stored job that each is tied to. */
export function newJobTable<T extends NewJob>(jobs: readonly T[], otherId: (job: T) => string | null): Sql {
  return tableOf(jobs, {
    other_id: ["bigint", otherId],
    uuid: ["text", (job) => job.uuid],
    name: ["text", (job) => job.name],
    queue: ["text", (job) => job.queue],
    priority: ["bigint", (job) => job.priority],
    run_at: ["bigint", (job) => job.runAt],
    delay_ms: ["bigint", (job) => job.delayMs],
    input: ["text", (job) => job.input.text],
    secrets: ["text", (job) => job.input.secrets],
    refs: ["text", (job) => job.refs && JSON.stringify(job.refs)],
    key: ["text", (job) => job.key],
    keep_key_ms: ["bigint", (job) => job.keepKeyMs],
    group_key: ["text", (job) => job.groupKey],
  });
}

import { randomUUID } from "node:crypto";
import type { JobState } from "../core/job-view.js";
import { type DeadJob, ON_DEAD_QUEUE, ON_DEAD_SUFFIX } from "../core/on-dead.js";
import { hintDue } from "./hints.js";
import { byDialect, inIds, joinHint, sql, tableOf } from "./sql.js";
import { only, rows, run, type Work } from "./work.js";

type Death = Omit<DeadJob, "state">;

/**
 * For a row `h` of `definitions`. It takes a later worker of the job that lacks the hook to end it: a watchdog's config
 * may only be missing the call to `implement`.
 */
const inForce = sql`(exists (select 1 from jobwarden.workers w where w.id = h.publisher and w.state = 'live')
  or not exists (select 1 from jobwarden.definitions later
    where later.kind = 'job' and later.name = f.name and later.runs = 1 and later.published_at > h.published_at))`;

/**
 * Enqueues the `onDead` of those new dead letters that have one. It copies the stored input, so it needs neither code
 * nor key, and it passes by every limit on enqueueing.
 */
export function* addOnDeadJobs(deaths: readonly Death[]): Work<void> {
  if (deaths.length === 0) return;
  const hooked = yield* rows<{ id: string }>(sql`
    select cast(f.id as text) as id from jobwarden.finished f where f.id ${inIds(deaths.map(({ id }) => id))} and (
      select 1 from jobwarden.definitions h
      where h.kind = 'job' and h.name = f.name || ${ON_DEAD_SUFFIX} and ${inForce} limit 1) is not null`);
  if (hooked.length === 0) return;
  const ids = new Set(hooked.map(({ id }) => id));
  const byUuid = new Map(deaths.filter(({ id }) => ids.has(id)).map((death) => [randomUUID() as string, death]));
  const wanted = tableOf([...byUuid], { uuid: ["text", ([uuid]) => uuid], dead_id: ["bigint", ([, { id }]) => id] });
  const added = yield* rows<{ id: string; uuid: string }>(sql`
    insert into jobwarden.jobs (uuid, name, queue, priority, rank, created_at, run_at, journaled, input, secrets, refs, trace)
    select ${byDialect({ postgres: sql`n.uuid::uuid`, sqlite: sql`n.uuid` })}, f.name || ${ON_DEAD_SUFFIX},
      cast(${ON_DEAD_QUEUE} as text), f.priority, f.priority, jobwarden.now(), jobwarden.now(), 1, f.input, f.secrets,
      f.refs, f.trace
    from ${wanted} n join jobwarden.finished f on f.id = n.dead_id ${joinHint(sql`f.id ${inIds([...ids])}`)}
    returning cast(id as text) as id, cast(uuid as text) as uuid`);
  const links = tableOf(added, {
    job_id: ["bigint", ({ id }) => id],
    dead_id: ["bigint", ({ uuid }) => (byUuid.get(uuid) as Death).id],
    death: ["text", ({ uuid }) => JSON.stringify(byUuid.get(uuid))],
  });
  yield* run(sql`
    insert into jobwarden.journal (job_id, kind, name, value, started_at)
    select job_id, 'death', '', death, jobwarden.now() from ${links} l`);
  yield* run(sql`
    insert into jobwarden.refs (job_id, key, value)
    select l.job_id, r.key, r.value from ${links} l
    join jobwarden.refs r on r.job_id = l.dead_id ${joinHint(sql`r.job_id ${inIds([...ids])}`)}`);
  yield* hintDue(added.map(({ id }) => id));
}

/** Turns the text of a journal's `death` into that of a `DeadJob`. */
export function* withPresentState(text: string): Work<string> {
  const death = JSON.parse(text) as Death;
  const id = sql`cast(${death.id} as bigint)`;
  const { state } = yield* only<{ state: JobState | null }>(sql`
    select coalesce((select state from jobwarden.finished where id = ${id}),
      (select case when worker is null then 'queued' else 'running' end from jobwarden.jobs where id = ${id})) as state`);
  return JSON.stringify({ ...death, state } satisfies DeadJob);
}

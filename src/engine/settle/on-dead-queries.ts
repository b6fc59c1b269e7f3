import { randomUUID } from "node:crypto";
import { notifyDue } from "../../db/notifications.js";
import { byDialect, forUpdate, inIds, inTexts, joinHint, type Sql, sql, tableOf } from "../../db/sql.js";
import { only, rows, run, type Work } from "../../db/work.js";
import type { JobState } from "../job/job-view.js";
import { idOf } from "./ending.js";
import { type DeadJob, ON_DEAD_QUEUE, ON_DEAD_SUFFIX, type OnDeadRun } from "./on-dead.js";
import { ofLastAttempt, withLastError } from "./review-queries.js";

type Death = Omit<DeadJob, "state">;

/**
 * For a row `h` of `definitions`. It takes a later worker of the job that lacks the hook to end it: a watchdog's config
 * may only be missing the call to `implement`.
 */
const inForce = sql`(exists (select 1 from jobwarden.workers w where w.id = h.publisher and w.state = 'live')
  or not exists (select 1 from jobwarden.definitions later
    where later.kind = 'job' and later.name = f.name and later.runs = 1 and later.published_at > h.published_at))`;

/**
 * For new dead letters. One that is held for review may yet go on, so its `onDead` waits for a dismissal. One that is held
 * before it ever ran gets none: it is dismissed as the repeat of a job that does the work. Nor does an invalid one,
 * whose input `onDead` would refuse too.
 */
export function* addOnDeadJobs(deaths: readonly Death[]): Work<void> {
  const hooked = yield* withOnDead(deaths.filter(({ reason }) => reason !== "invalid"));
  const held = hooked.filter(({ reason }) => reason === "review").map(idOf);
  if (held.length > 0) {
    yield* run(sql`update jobwarden.finished set on_dead_held = 1 where id ${inIds(held)} and started_at is not null`);
  }
  yield* enqueueOnDead(hooked.filter(({ reason }) => reason !== "review"));
}

/** Those of these dead letters whose `onDead` waits for a dismissal. */
export function* readHeldOnDead(ids: readonly string[]): Work<Death[]> {
  const held = yield* withLastError.read(sql`
    select cast(f.id as text) as id, ${ofLastAttempt(sql`a.error`)} as error from jobwarden.finished f
    where f.id ${inIds(ids)} and on_dead_held = 1`);
  return yield* withOnDead(held.map(({ id, error }) => ({ id, reason: "review", error })));
}

function* withOnDead(deaths: readonly Death[]): Work<Death[]> {
  if (deaths.length === 0) return [];
  const hooked = yield* rows<{ id: string }>(sql`
    select cast(f.id as text) as id from jobwarden.finished f where f.id ${inIds(deaths.map(idOf))} and (
      select 1 from jobwarden.definitions h
      where h.kind = 'job' and h.name = f.name || ${ON_DEAD_SUFFIX} and ${inForce} limit 1) is not null`);
  const ids = new Set(hooked.map(idOf));
  return deaths.filter(({ id }) => ids.has(id));
}

/**
 * The dead letters must still have their secrets. It copies the stored input, so it needs neither code nor key, and it
 * passes by every limit on enqueueing.
 */
export function* enqueueOnDead(deaths: readonly Death[]): Work<void> {
  if (deaths.length === 0) return;
  const ids = deaths.map(idOf);
  const byUuid = new Map(deaths.map((death) => [randomUUID() as string, death]));
  const wanted = tableOf([...byUuid], { uuid: ["text", ([uuid]) => uuid], dead_id: ["bigint", ([, { id }]) => id] });
  const added = yield* rows<{ id: string; uuid: string }>(sql`
    insert into jobwarden.jobs (uuid, name, queue, priority, rank, created_at, run_at, journaled, input, secrets, refs, trace)
    select ${byDialect({ postgres: sql`n.uuid::uuid`, sqlite: sql`n.uuid` })}, f.name || ${ON_DEAD_SUFFIX},
      cast(${ON_DEAD_QUEUE} as text), f.priority, f.priority, jobwarden.now(), jobwarden.now(), 1, f.input, f.secrets,
      f.refs, f.trace
    from ${wanted} n join jobwarden.finished f on f.id = n.dead_id ${joinHint(sql`f.id ${inIds(ids)}`)}
    returning cast(id as text) as id, cast(uuid as text) as uuid`);
  const links = tableOf(added, {
    job_id: ["bigint", ({ id }) => id],
    dead_id: ["bigint", ({ uuid }) => (byUuid.get(uuid) as Death).id],
    death: ["text", ({ uuid }) => JSON.stringify(byUuid.get(uuid))],
  });
  yield* run(sql`
    insert into jobwarden.journal (job_id, kind, name, value, started_at)
    select job_id, 'death', '', death, jobwarden.now() from ${links} l union all
    select dead_id, 'on-dead', cast(job_id as text), null, jobwarden.now() from ${links} l`);
  yield* run(sql`
    insert into jobwarden.refs (job_id, key, value)
    select l.job_id, r.key, r.value from ${links} l
    join jobwarden.refs r on r.job_id = l.dead_id ${joinHint(sql`r.job_id ${inIds(ids)}`)}`);
  yield* notifyDue(added.map(idOf));
}

/** The `onDead` jobs that were enqueued for each of these jobs, oldest first. */
export function* readOnDeadRuns(ids: readonly string[]): Work<OnDeadRun[]> {
  const runId = sql`cast(l.name as bigint)`;
  const finished = (column: Sql) => sql`(select ${column} from jobwarden.finished f where f.id = ${runId})`;
  const runs = yield* rows<Omit<OnDeadRun, "tried"> & { tried: number }>(sql`
    select l.name as id, cast(l.job_id as text) as dead_id, coalesce(${finished(sql`f.ended_at`)}, l.started_at) as at,
      ${stateOf(runId)} as state, coalesce((select 1 from jobwarden.attempts a where a.job_id = ${runId} limit 1), 0) as tried
    from jobwarden.journal l where l.job_id ${inIds(ids)} and l.kind = 'on-dead' order by ${runId}`);
  return runs.map((each) => ({ ...each, tried: each.tried === 1 }));
}

/** Keeps workers and other people from starting these `onDead` jobs until the transaction ends. */
export function* lockOnDeadRuns(runs: readonly OnDeadRun[]): Work<void> {
  const ids = inIds(runs.map(idOf));
  yield* run(sql`select 1 from jobwarden.finished where id ${ids} order by id ${forUpdate}`);
  yield* run(sql`select 1 from jobwarden.jobs where id ${ids} order by id ${forUpdate}`);
}

/** For `onDead` jobs that will never have run. Once pruned, they could not be told from those that have. */
export function* forgetOnDeadRuns(runs: readonly OnDeadRun[]): Work<void> {
  if (runs.length === 0) return;
  yield* run(sql`
    delete from jobwarden.journal where job_id ${inIds(runs.map(({ deadId }) => deadId))} and kind = 'on-dead'
      and name ${inTexts(runs.map(idOf))}`);
}

/** For each of these `onDead` jobs, the death that it is for. */
export function* readDeadJobs(runIds: readonly string[]): Work<Map<string, DeadJob>> {
  if (runIds.length === 0) return new Map();
  const deaths = yield* rows<{ id: string; value: string }>(sql`
    select cast(job_id as text) as id, value from jobwarden.journal where job_id ${inIds(runIds)} and kind = 'death'`);
  const found = new Map<string, DeadJob>();
  for (const { id, value } of deaths) found.set(id, JSON.parse(yield* withPresentState(value)) as DeadJob);
  return found;
}

/** Null for a job that is pruned. */
function stateOf(id: Sql): Sql {
  return sql`coalesce((select state from jobwarden.finished where id = ${id}),
    (select case when worker is null then 'queued' else 'running' end from jobwarden.jobs where id = ${id}))`;
}

/** Turns the text of a journal's `death` into that of a `DeadJob`. */
export function* withPresentState(text: string): Work<string> {
  const death = JSON.parse(text) as Death;
  const id = sql`cast(${death.id} as bigint)`;
  const { state } = yield* only<{ state: JobState | null }>(sql`select ${stateOf(id)} as state`);
  return JSON.stringify({ ...death, state } satisfies DeadJob);
}

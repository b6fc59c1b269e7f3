import type { ClaimedJob, Exchange, Exchanged, LaneOffer, LanePosition, Survey } from "../../core/claim.js";
import { eraseJournalSecrets } from "../endings.js";
import { lastingColumnNames } from "../schema/jobs.js";
import { inIds, sql, tableOf } from "../sql.js";
import { databaseTime, first, rows, run, type Work } from "../work.js";

export function* exchange(request: Exchange): Work<Exchanged> {
  const now = yield* databaseTime();
  const refused = yield* recordSuccesses(request, now);
  const live = yield* first(sql`select 1 from jobwarden.workers where id = ${request.worker} and state = 'live'`);
  const exchanged: Exchanged = { now, alive: live !== undefined, claimed: [], dry: [], refused };
  if (!live) return exchanged;

  const own = new Map(request.room.own);
  let { shared } = request.room;
  for (const [lane, offer] of request.lanes.entries()) {
    const ownSlots = own.get(offer.queue) ?? 0;
    const wanted = Math.min(ownSlots + shared, offer.max);
    if (wanted <= 0) continue;
    const claimed = yield* claim(request, offer, lane, wanted, now);
    exchanged.claimed.push(...claimed);
    shared -= Math.max(claimed.length - ownSlots, 0);
    own.set(offer.queue, Math.max(ownSlots - claimed.length, 0));
    if (claimed.length < wanted) exchanged.dry.push({ lane, nextRunAt: yield* nextRunAt(offer, now) });
  }
  return exchanged;
}

/** Returns the ids of those refused. */
function* recordSuccesses({ worker, successes }: Exchange, now: number): Work<string[]> {
  if (successes.length === 0) return [];
  const table = tableOf(successes, {
    job_id: ["bigint", (success) => success.id],
    fence: ["bigint", (success) => success.claim],
    result: ["text", (success) => success.result],
  });
  const recorded = yield* rows<{ id: string; journaled: number }>(sql`
    insert into jobwarden.finished (${lastingColumnNames}, attempts, worker, claim, incident_id, state, ended_at, result)
    select ${lastingColumnNames}, attempts, worker, claim, incident_id, 'succeeded', ${now}, result
    from ${table} s cross join jobwarden.jobs j on j.id = s.job_id where +j.worker = ${worker} and j.claim = s.fence
    returning cast(id as text) as id, journaled`);
  const ids = recorded.map((job) => job.id);
  yield* run(sql`delete from jobwarden.jobs where id ${inIds(ids)}`);
  yield* eraseJournalSecrets(recorded.filter((job) => job.journaled).map((job) => job.id));
  return ids.length === successes.length ? [] : successes.map((each) => each.id).filter((id) => !ids.includes(id));
}

// The lane's position is not needed here: the index holds only waiting jobs, and keeps no old versions to step over.
function claim(request: Exchange, offer: LaneOffer, lane: number, wanted: number, now: number): Work<ClaimedJob[]> {
  const { softMs, progressMs, hardMs } = offer.timeouts;
  return rows(sql`
    update jobwarden.jobs set worker = ${request.worker}, claim = ${request.claim}, attempts = attempts + 1,
      version = ${offer.version}, started_at = ${now}, moved_at = ${now},
      first_attempt_at = coalesce(first_attempt_at, ${now}), soft_ms = ${softMs}, progress_ms = ${progressMs},
      hard_ms = ${hardMs}
    where id in (
      select c.id from jobwarden.jobs c indexed by jobwarden.jobs_lanes
      where c.name = ${offer.name} and c.rank = ${offer.rank} and c.run_at <= ${now} and c.worker is null
        and (c.after_id is null or not exists (select 1 from jobwarden.jobs p where p.id = c.after_id))
      order by c.run_at, c.id limit cast(${wanted} as integer))
    returning ${lane} as lane, cast(id as text) as id, uuid, input, secrets, refs, attempts, run_at, journaled`);
}

function* nextRunAt(lane: LanePosition, now: number): Work<number | null> {
  const next = yield* first<{ runAt: number }>(sql`
    select run_at from jobwarden.jobs indexed by jobwarden.jobs_lanes
    where name = ${lane.name} and rank = ${lane.rank} and run_at > ${now} and worker is null order by run_at limit 1`);
  return next?.runAt ?? null;
}

export function* survey(worker: string, names: readonly string[]): Work<Survey> {
  const lanes: LanePosition[] = [];
  for (const name of names) {
    for (let below = Number.MAX_SAFE_INTEGER; ; ) {
      const head = yield* first<LanePosition>(sql`
        select name, rank, run_at, cast(j.id as text) as id from jobwarden.jobs j indexed by jobwarden.jobs_lanes
        where name = ${name} and rank < ${below} and worker is null order by rank desc, run_at, j.id limit 1`);
      if (!head) break;
      lanes.push(head);
      below = head.rank;
    }
  }
  const held = yield* rows<Survey["held"][number]>(
    sql`select cast(id as text) as id, claim from jobwarden.running where worker = ${worker}`,
  );
  return { now: yield* databaseTime(), lanes, held };
}

import type { ClaimedJob, Exchange, Exchanged, Survey } from "../../core/claim.js";
import { lastingColumnNames } from "../schema/jobs.js";
import { sql } from "../sql.js";
import { only, rows, type Work } from "../work.js";

// These tables swing between empty and huge faster than statistics follow, and a function keeps its plans. So the
// planner is left with index scans only.
const fixedPlans = sql`set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
  set enable_sort = off set jit = off`;

export const exchangeFunction = sql`
  create function jobwarden.exchange_v1(
    p_worker text, p_claim bigint, p_ids bigint[], p_claims bigint[], p_results text[], p_spent bigint[],
    p_lanes json, p_own integer[], p_shared integer
  ) returns table (kind text, lane integer, id bigint, uuid uuid, input text, secrets text, refs text,
    attempts integer, run_at bigint, journaled integer)
  language plpgsql ${fixedPlans} set lock_timeout = '5s' as $$
  #variable_conflict use_column
  declare
    v_now bigint := jobwarden.now();
    v_count integer;
    v_wanted integer;
    v_journaled bigint[];
    l record;
  begin
    if cardinality(p_ids) > 0 then
      with ended as (
        delete from jobwarden.jobs
        where id = any(p_ids) and worker = p_worker and claim = p_claims[array_position(p_ids, id)] returning *),
      recorded as (
        insert into jobwarden.finished (${lastingColumnNames}, attempts, worker, claim, incident_id, state, ended_at, result)
        select ${lastingColumnNames}, attempts, worker, claim, incident_id, 'succeeded', v_now,
          case when p_results is not null then p_results[array_position(p_ids, id)] end
        from ended)
      select count(*), array_agg(id) filter (where journaled = 1) into v_count, v_journaled from ended;

      if v_journaled is not null then
        update jobwarden.journal set secrets = null where job_id = any(v_journaled) and secrets is not null;
      end if;
      -- A success that is sent again because its reply was lost is on record already, and is not a refusal.
      if v_count < cardinality(p_ids) then
        kind := 'refused';
        for id in select s.id from unnest(p_ids, p_claims) s(id, claim) where (
          select 1 from jobwarden.finished f where f.id = s.id and f.worker = p_worker and f.claim = s.claim) is null
        loop return next; end loop;
      end if;
    end if;
    if cardinality(p_spent) > 0 then
      delete from jobwarden.claims where worker = p_worker and claim = any(p_spent);
    end if;

    run_at := v_now;
    kind := case when exists (select from jobwarden.workers w where w.id = p_worker and w.state = 'live')
      then 'alive' else 'lost' end;
    return next;
    if kind = 'lost' then return; end if;

    for l in select * from json_to_recordset(p_lanes) x(lane integer, name text, rank integer, run_at bigint, id bigint,
      queue integer, max integer, version integer, soft_ms bigint, progress_ms bigint, hard_ms bigint)
    loop
      v_wanted := least(p_own[l.queue] + p_shared, l.max);
      continue when v_wanted <= 0;
      -- array() runs the locking query exactly once. As a join it can be run again, and claim more than was asked.
      return query with claimed as (
        update jobwarden.jobs set worker = p_worker, claim = p_claim, attempts = attempts + 1, version = l.version,
          started_at = v_now, moved_at = v_now, first_attempt_at = coalesce(first_attempt_at, v_now),
          soft_ms = l.soft_ms, progress_ms = l.progress_ms, hard_ms = l.hard_ms
        where id = any(array(
          select c.id from jobwarden.jobs c
          where c.name = l.name and c.rank = l.rank and (c.run_at, c.id) >= (l.run_at, l.id) and c.run_at <= v_now
            and c.worker is null
            and (c.after_id is null or (select 1 from jobwarden.jobs p where p.id = c.after_id) is null)
          order by c.run_at, c.id limit v_wanted for update skip locked))
        returning id, uuid, input, secrets, refs, attempts, run_at, journaled),
      listed as (
        insert into jobwarden.claims select p_worker, p_claim, l.lane, l.name, array_agg(id) from claimed having count(*) > 0)
      select 'job'::text, l.lane, * from claimed;
      get diagnostics v_count = row_count;

      p_shared := p_shared - greatest(v_count - p_own[l.queue], 0);
      p_own[l.queue] := greatest(p_own[l.queue] - v_count, 0);
      if v_count < v_wanted then
        kind := 'dry';
        lane := l.lane;
        run_at := (select c.run_at from jobwarden.jobs c
          where c.name = l.name and c.rank = l.rank and c.run_at > v_now order by c.run_at limit 1);
        return next;
      end if;
    end loop;
  end $$`;

interface ExchangeRow extends ClaimedJob {
  kind: "alive" | "lost" | "refused" | "job" | "dry";
}

export function* exchange(request: Exchange): Work<Exchanged> {
  const { successes, room } = request;
  const queues = [...new Set(request.lanes.map((lane) => lane.queue))];
  const lanes = request.lanes.map((offer, lane) => ({
    lane,
    name: offer.name,
    rank: offer.rank,
    run_at: offer.runAt,
    id: offer.id,
    queue: queues.indexOf(offer.queue) + 1,
    max: offer.max,
    version: offer.version,
    soft_ms: offer.timeouts.softMs,
    progress_ms: offer.timeouts.progressMs,
    hard_ms: offer.timeouts.hardMs,
  }));
  const results = successes.some((success) => success.result !== null) ? successes.map((each) => each.result) : null;
  const answer = yield* rows<ExchangeRow>(sql`
    select kind, lane, id::text, uuid, input, secrets, refs, attempts, run_at, journaled from jobwarden.exchange_v1(
      ${request.worker}, ${request.claim}, ${successes.map((success) => success.id)},
      ${successes.map((success) => success.claim)}, ${results}, ${request.spentClaims}, ${JSON.stringify(lanes)},
      ${queues.map((queue) => room.own.get(queue) ?? 0)}, ${room.shared})`);

  const exchanged: Exchanged = { now: 0, alive: false, claimed: [], dry: [], refused: [] };
  for (const row of answer) {
    if (row.kind === "job") exchanged.claimed.push(row);
    else if (row.kind === "dry") exchanged.dry.push({ lane: row.lane, nextRunAt: row.runAt });
    else if (row.kind === "refused") exchanged.refused.push(row.id);
    else Object.assign(exchanged, { now: row.runAt, alive: row.kind === "alive" });
  }
  return exchanged;
}

// The recursion hops from one rank to the next lower one, so it reads one job of each lane.
export const surveyFunction = sql`
  create function jobwarden.survey_v1(p_worker text, p_names text[]) returns text language plpgsql stable ${fixedPlans} as $$
  begin
    return json_build_object(
      'now', jobwarden.now(),
      'held', array(select json_build_object('id', id::text, 'claim', claim) from jobwarden.running where worker = p_worker),
      'lanes', array(
        with recursive lanes(name, rank, run_at, id) as (
          select name collate "C", 2147483647, null::bigint, null::bigint from unnest(p_names) name
          union all
          select head.* from lanes cross join lateral (
            select j.name, j.rank, j.run_at, j.id from jobwarden.jobs j
            where j.name = lanes.name and j.rank < lanes.rank and j.worker is null
            order by j.rank desc, j.run_at, j.id limit 1) head)
        select json_build_object('name', name, 'rank', rank, 'runAt', run_at, 'id', id::text) from lanes where id is not null));
  end $$`;

export function* survey(worker: string, names: readonly string[]): Work<Survey> {
  const { found } = yield* only<{ found: string }>(sql`select jobwarden.survey_v1(${worker}, ${names}) as found`);
  return JSON.parse(found) as Survey;
}

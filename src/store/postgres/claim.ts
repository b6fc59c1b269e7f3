import type { ClaimedJob, Exchange, Exchanged } from "../../core/claim.js";
import { isFreeToStart } from "../lanes.js";
import { lastingColumnNames } from "../schema/jobs.js";
import { sql } from "../sql.js";
import { rows, type Work } from "../work.js";
import { fixedPlans } from "./fixed-plans.js";
import { gatesAsJson } from "./gates.js";

export const exchangeFunction = sql`
  create function jobwarden.exchange_v1(
    p_worker text, p_claim bigint, p_ids bigint[], p_claims bigint[], p_results text[], p_spent bigint[],
    p_lanes json, p_own integer[], p_shared integer, p_gates json, p_revision bigint
  ) returns table (kind text, lane integer, id bigint, uuid uuid, input text, secrets text, refs text,
    attempts integer, run_at bigint, journaled integer, trace text)
  language plpgsql ${fixedPlans} set lock_timeout = '5s' as $$
  #variable_conflict use_column
  declare
    v_now bigint := jobwarden.now();
    v_count integer;
    v_wanted integer;
    v_journaled bigint[];
    v_allowed integer;
    v_ids bigint[];
    v_dry boolean;
    v_turns jobwarden.gate_turn_v1[];
    v_held integer;
    l record;
    k record;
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
    kind := case
      when not exists (select from jobwarden.workers w where w.id = p_worker and w.state = 'live') then 'lost'
      when (select revision from jobwarden.limits_revision where only_row = 1) <> p_revision then 'stale'
      else 'alive' end;
    return next;
    if kind <> 'alive' then return; end if;

    if p_gates is not null then
      v_turns := jobwarden.open_gates_v1(p_gates);
      -- The jobs start when the turn has come, which can be long after the statement began.
      v_now := v_turns[1].at;
    end if;
    for l in select * from json_to_recordset(p_lanes) x(lane integer, name text, rank integer, run_at bigint, id bigint,
      queue text, slots integer, max integer, version integer, soft_ms bigint, progress_ms bigint, hard_ms bigint,
      gates integer[], standing float8, insistence float8, per_key integer, after_key text)
    loop
      v_wanted := least(p_own[l.slots] + p_shared, l.max);
      continue when v_wanted <= 0;
      lane := l.lane;
      v_allowed := v_wanted;
      v_count := 0;
      v_dry := false;
      if l.gates is not null then
        select * into v_allowed, v_held from jobwarden.gate_allowance_v1(v_turns, l.gates, l.name, l.standing, v_wanted);
      end if;

      if v_allowed = 0 then
        v_ids := '{}';
      elsif l.per_key is null then
        v_ids := array(
          select c.id from jobwarden.jobs c
          where c.name = l.name and c.rank = l.rank and (c.run_at, c.id) >= (l.run_at, l.id) and c.run_at <= v_now
            and ${isFreeToStart}
          order by c.run_at, c.id limit v_allowed for update skip locked);
        v_dry := cardinality(v_ids) < v_allowed;
      else
        k := jobwarden.pick_keyed_v1(l.name, l.rank, l.run_at, l.id, v_now, l.per_key, v_allowed, l.after_key);
        v_ids := array(select c.id from jobwarden.jobs c where c.id = any(k.ids) and c.worker is null
          and c.run_at <= v_now and c.group_key is not distinct from k.keys[array_position(k.ids, c.id)]
          for update skip locked);
        v_dry := k.dry;
        if not v_dry then
          kind := 'keyed'; run_at := k.head_run_at; id := k.head_id; input := k.after_key;
          return next;
        end if;
      end if;

      if cardinality(v_ids) > 0 then
        return query with claimed as (
          update jobwarden.jobs set worker = p_worker, claim = p_claim, attempts = attempts + 1, version = l.version,
            queue = l.queue, started_at = v_now, moved_at = v_now, first_attempt_at = coalesce(first_attempt_at, v_now),
            soft_ms = l.soft_ms, progress_ms = l.progress_ms, hard_ms = l.hard_ms
          where id = any(v_ids) returning id, uuid, input, secrets, refs, attempts, run_at, journaled, trace),
        listed as (insert into jobwarden.claims values (p_worker, p_claim, l.lane, l.name, l.queue, v_ids))
        select 'job'::text, l.lane, * from claimed;
        v_count := cardinality(v_ids);
      end if;

      p_shared := p_shared - greatest(v_count - p_own[l.slots], 0);
      p_own[l.slots] := greatest(p_own[l.slots] - v_count, 0);
      if l.gates is not null then
        if v_count < v_allowed then v_held := null; end if;
        if v_held is not null then
          -- A mark without a job behind it would keep a place empty.
          v_dry := (select c.id from jobwarden.jobs c
            where c.name = l.name and c.rank = l.rank and (c.run_at, c.id) >= (l.run_at, l.id) and c.run_at <= v_now
              and ${isFreeToStart}
            order by c.run_at, c.id limit 1) is null;
          if v_dry then v_held := null; end if;
        end if;
        v_turns := jobwarden.pass_gates_v1(v_turns, l.gates, l.name, l.insistence, v_count, v_held);
        if v_held is not null then
          kind := 'held'; input := v_turns[v_held].key; run_at := jobwarden.next_token_v1(v_turns[v_held]);
          return next;
        end if;
      end if;
      if v_dry then
        kind := 'dry';
        run_at := (select c.run_at from jobwarden.jobs c
          where c.name = l.name and c.rank = l.rank and c.run_at > v_now order by c.run_at limit 1);
        return next;
      end if;
    end loop;
    if p_gates is not null then perform jobwarden.close_gates_v1(v_turns, cardinality(p_ids) > 0); end if;
  end $$`;

/** Only a `job` row is a job. The others borrow its columns. */
interface ExchangeRow extends ClaimedJob {
  kind: "alive" | "lost" | "stale" | "refused" | "job" | "dry" | "held" | "keyed";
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
    queue: offer.queue,
    slots: queues.indexOf(offer.queue) + 1,
    max: offer.max,
    version: offer.version,
    soft_ms: offer.timeouts.softMs,
    progress_ms: offer.timeouts.progressMs,
    hard_ms: offer.timeouts.hardMs,
    ...(offer.gates.length > 0 && {
      gates: offer.gates.map((place) => place + 1),
      standing: offer.standing,
      insistence: offer.insistence,
      per_key: offer.perKey,
      after_key: offer.afterKey,
    }),
  }));
  const results = successes.some((success) => success.result !== null) ? successes.map((each) => each.result) : null;
  const answer = yield* rows<ExchangeRow>(sql`
    select kind, lane, id::text, uuid, input, secrets, refs, attempts, run_at, journaled, trace from jobwarden.exchange_v1(
      ${request.worker}, ${request.claim}, ${successes.map((success) => success.id)},
      ${successes.map((success) => success.claim)}, ${results}, ${request.spentClaims}, ${JSON.stringify(lanes)},
      ${queues.map((queue) => room.own.get(queue) ?? 0)}, ${room.shared}, ${gatesAsJson(request)}, ${request.revision})`);

  const exchanged: Exchanged = {
    now: 0,
    alive: false,
    stale: false,
    claimed: [],
    dry: [],
    held: [],
    keyed: [],
    refused: [],
  };
  for (const row of answer) {
    if (row.kind === "job") exchanged.claimed.push(row);
    else if (row.kind === "dry") exchanged.dry.push({ lane: row.lane, nextRunAt: row.runAt });
    else if (row.kind === "refused") exchanged.refused.push(row.id);
    else if (row.kind === "held") exchanged.held.push({ lane: row.lane, gate: row.input, until: row.runAt });
    else if (row.kind === "keyed")
      exchanged.keyed.push({ lane: row.lane, runAt: row.runAt, id: row.id, afterKey: row.input });
    else Object.assign(exchanged, { now: row.runAt, alive: row.kind !== "lost", stale: row.kind === "stale" });
  }
  return exchanged;
}

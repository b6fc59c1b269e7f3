import { IDLE_IN_TRANSACTION_MS } from "../../db/postgres/connections.js";
import { fixedPlans } from "../../db/postgres/statements.js";
import { literal, separator, sql } from "../../db/sql.js";
import { builtInNames, claimedColumns, claimedJobLine, isFreeToStart, succeededColumns } from "../claim/queries.js";
import { enqueuedColumnNames } from "./job-tables.js";

// Functions that the first migration creates and that later versions replace. Their text is released, and never changes.
// Only a process of format 1 calls them, to finish its jobs during an upgrade.

const rulesStamp = sql`(
  select (select revision from jobwarden.limits_revision) || ' ' || count(*) || ' ' || coalesce(sum(w.started_at), 0)
  from jobwarden.workers w where (w.state = 'live' and w.renewed_at + w.timeout_ms > jobwarden.now()))`;

const claimedInFunction = claimedColumns({
  worker: sql`p_worker`,
  claim: sql`p_claim`,
  version: sql`l.version`,
  queue: sql`l.queue`,
  now: sql`v_now`,
  softMs: sql`l.soft_ms`,
  progressMs: sql`l.progress_ms`,
  hardMs: sql`l.hard_ms`,
});

export const insertV1 = sql`
  create function jobwarden.insert_jobs_v1(
    p_receipt uuid, p_hint integer, p_uuids uuid[], p_names text[], p_queues text[], p_priorities integer[],
    p_run_ats bigint[], p_delays bigint[], p_inputs text, p_secrets text[], p_refs text[], p_keys text[],
    p_keep_key_ms bigint[], p_after_ids bigint[], p_group_keys text[], p_batch_ids bigint[], p_batch_items integer[],
    p_traces text[]
  ) returns text language plpgsql set plan_cache_mode = force_generic_plan set jit = off as $$
  declare
    v_now bigint := jobwarden.now();
    v_ids bigint[];
    v_answer text;
  begin
    with inserted as (
      insert into jobwarden.jobs (${enqueuedColumnNames})
      select n.uuid, coalesce(n.name, p_names[1]), coalesce(n.queue, p_queues[1]), coalesce(n.priority, p_priorities[1]),
        coalesce(n.priority, p_priorities[1]), v_now, coalesce(n.run_at, v_now + coalesce(n.delay, 0)),
        n.input, n.secrets, n.refs, n.key, n.keep_key_ms, n.after_id, n.group_key, n.batch_id, n.batch_items, n.trace
      from (
        select unnest(p_uuids), unnest(p_names), unnest(p_queues), unnest(p_priorities), unnest(p_run_ats),
          unnest(p_delays), unnest(string_to_array(p_inputs collate "C", ${separator})), unnest(p_secrets), unnest(p_refs),
          unnest(p_keys), unnest(p_keep_key_ms), unnest(p_after_ids), unnest(p_group_keys), unnest(p_batch_ids),
          unnest(p_batch_items), unnest(p_traces)
      ) n(uuid, name, queue, priority, run_at, delay, input, secrets, refs, key, keep_key_ms, after_id, group_key,
        batch_id, batch_items, trace)
      returning id)
    select array_agg(id) into v_ids from inserted;

    if p_refs is not null then
      insert into jobwarden.refs (job_id, key, value)
      select n.id, r.key, r.value from unnest(v_ids, p_refs) n(id, refs), json_each_text(n.refs::json) r;
    end if;
    v_answer := case when cardinality(v_ids) > 1 and v_ids[cardinality(v_ids)] - v_ids[1] = cardinality(v_ids) - 1
      then v_ids[1] || '-' || v_ids[cardinality(v_ids)] else array_to_string(v_ids, ',') end;
    if p_receipt is not null then insert into jobwarden.receipts values (p_receipt, v_now, v_answer); end if;
    -- With no time given, the jobs are due now, and the hint needs no look at each of them.
    if p_hint = 1 and cardinality(p_names) + cardinality(p_priorities) = 2 and coalesce(p_run_ats, p_delays) is null then
      perform pg_notify('jobwarden', concat_ws(' ', 'due', v_now, p_priorities[1], p_names[1]));
    elsif p_hint = 1 then
      perform pg_notify('jobwarden', concat_ws(' ', 'due', min(run_at), priority, name)) from (
        select coalesce(n.name, p_names[1]) as name, coalesce(n.priority, p_priorities[1]) as priority,
          coalesce(n.run_at, v_now + coalesce(n.delay, 0)) as run_at
        from unnest(p_names, p_priorities, p_run_ats, p_delays) n(name, priority, run_at, delay)) due
      group by name, priority;
    end if;
    return v_answer;
  end $$`;

export const pickKeyedV1 = sql`
  create function jobwarden.pick_keyed_v1(
    p_name text, p_rank integer, p_run_at bigint, p_id bigint, p_now bigint, p_cap integer, p_wanted integer,
    inout after_key text, out ids bigint[], out keys text[], out head_run_at bigint, out head_id bigint, out dry boolean
  ) language plpgsql ${fixedPlans} as $$
  declare
    v_front integer := case when after_key = '' then 2 * p_wanted else 0 end + 8;
    v_running text[] := array(select group_key from jobwarden.running r where r.worker > '' and r.name = p_name);
    v_busy jsonb;
    v_seen integer;
  begin
    with front as (
      select c.id, c.run_at, c.group_key from jobwarden.jobs c
      where c.name = p_name and c.rank = p_rank and (c.run_at, c.id) >= (p_run_at, p_id) and c.run_at <= p_now
        and ${isFreeToStart}
      order by c.run_at, c.id limit v_front),
    picked as (
      select id, group_key from (
        select *, row_number() over (partition by group_key order by run_at nulls first, id) as place
        from (select * from front union all select null, null, unnest(v_running)) f) f
      where id is not null and (group_key is null or place <= p_cap) order by run_at, id limit p_wanted)
    select p.ids, p.keys, f.seen, f.run_at, f.id into ids, keys, v_seen, head_run_at, head_id
    from (select coalesce(array_agg(id), '{}') as ids, coalesce(array_agg(group_key), '{}') as keys from picked) p,
      (select count(*) as seen, min(run_at) as run_at, (array_agg(id))[1] as id from front) f;

    dry := cardinality(ids) < p_wanted and cardinality(ids) = v_seen and v_seen < v_front;
    if cardinality(ids) = p_wanted then return; end if;
    if v_seen < v_front then after_key := null; return; end if;

    select jsonb_object_agg(key, count) into v_busy
    from (select key, count(*) from unnest(v_running || keys) key where key is not null group by key) b;
    -- The key is bounded from both sides and not by equality, or the planner may filter the whole lane for it.
    with recursive hop(key, n) as (
      select after_key collate "C", 0
      union all
      select (select c.group_key from jobwarden.jobs c
        where c.name = p_name and c.rank = p_rank and c.group_key > hop.key order by c.group_key limit 1), n + 1
      from hop where key is not null and n < 500)
    select ids || array_agg(id) filter (where id is not null), keys || array_agg(key) filter (where id is not null),
      (array_agg(key))[count(*)]
    into ids, keys, after_key from (
      select hop.key, j.id from hop left join lateral (
        select c.id from jobwarden.jobs c
        where c.name = p_name and c.rank = p_rank and c.group_key >= hop.key
          and (c.group_key, c.run_at) <= (hop.key, p_now) and c.id <> all(ids) and ${isFreeToStart}
        order by c.group_key, c.run_at, c.id limit greatest(p_cap - coalesce((v_busy ->> hop.key)::integer, 0), 0)
      ) j on true
      where n > 0 and (j.id is not null or hop.key is null or n = 500)
      limit p_wanted - cardinality(ids)) found;
  end $$`;

export const exchangeV1 = sql`
  create function jobwarden.exchange_v1(
    p_worker text, p_claim bigint, p_ids bigint[], p_claims bigint[], p_results text[], p_spent bigint[],
    p_lanes json, p_own integer[], p_shared integer, p_gates json, p_revision bigint
  ) returns setof text language plpgsql ${fixedPlans} set lock_timeout = '5s' as $$
  declare
    v_now bigint := jobwarden.now();
    v_count integer;
    v_wanted integer;
    v_journaled bigint[];
    v_allowed integer;
    v_ids bigint[];
    v_rows tid[];
    v_state text;
    v_setting text;
    v_spent bigint;
    v_dry boolean;
    v_turns jobwarden.gate_turn_v1[];
    v_held integer;
    l record;
    k record;
  begin
    if cardinality(p_ids) > 0 then
      with ended as (
        delete from jobwarden.jobs
        where id = any(p_ids) and worker = p_worker
          and claim = p_claims[case when cardinality(p_claims) = 1 then 1 else array_position(p_ids, id) end]
        returning ${succeededColumns}),
      recorded as (
        insert into jobwarden.finished (${succeededColumns}, state, ended_at, result)
        select *, 'succeeded', v_now, case when p_results is not null then p_results[array_position(p_ids, id)] end
        from ended)
      select count(*), array_agg(id) filter (where journaled = 1) into v_count, v_journaled from ended;

      if v_journaled is not null then
        update jobwarden.journal set secrets = null where job_id = any(v_journaled) and secrets is not null;
      end if;
      -- A success that is sent again because its reply was lost is on record already, and is not a refusal.
      if v_count < cardinality(p_ids) then
        return query select concat_ws(${separator}, 'refused', s.id) from unnest(p_ids, p_claims) s(id, claim) where (
          select 1 from jobwarden.finished f
          where f.id = s.id and f.worker = p_worker and f.claim = coalesce(s.claim, p_claims[1])) is null;
      end if;
    end if;
    -- One by one: given a list, the planner reads all of the worker's claims, with those that an old snapshot keeps.
    foreach v_spent in array p_spent loop
      delete from jobwarden.claims where worker = p_worker and claim = v_spent;
    end loop;

    v_state := case
      when not exists (select from jobwarden.workers w where w.id = p_worker and w.state = 'live') then 'lost'
      when (select revision from jobwarden.limits_revision where only_row = 1) <> p_revision then 'stale'
      else 'alive' end;
    return next concat_ws(${separator}, v_state, v_now);
    if v_state <> 'alive' then return; end if;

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
      v_allowed := v_wanted;
      v_count := 0;
      v_dry := false;
      if l.gates is not null then
        select * into v_allowed, v_held from jobwarden.gate_allowance_v1(v_turns, l.gates, l.name, l.standing, v_wanted);
      end if;

      if v_allowed = 0 then
        v_ids := null;
      elsif l.per_key is null then
        select array_agg(id), array_agg(ctid) into v_ids, v_rows from (
          select c.id, c.ctid from jobwarden.jobs c
          where c.name = l.name and c.rank = l.rank and (c.run_at, c.id) >= (l.run_at, l.id) and c.run_at <= v_now
            and ${isFreeToStart}
          order by c.run_at, c.id limit v_allowed for update skip locked) locked;
        v_dry := coalesce(cardinality(v_ids), 0) < v_allowed;
      else
        k := jobwarden.pick_keyed_v1(l.name, l.rank, l.run_at, l.id, v_now, l.per_key, v_allowed, l.after_key);
        select array_agg(id), array_agg(ctid) into v_ids, v_rows from (
          select c.id, c.ctid from jobwarden.jobs c where c.id = any(k.ids) and c.worker is null
            and c.run_at <= v_now and c.group_key is not distinct from k.keys[array_position(k.ids, c.id)]
          for update skip locked) locked;
        v_dry := k.dry;
        if not v_dry then return next concat_ws(${separator}, 'keyed', l.lane, k.head_run_at, k.head_id, k.after_key); end if;
      end if;

      if v_ids is not null then
        -- The jobs are sent before the commit. A frozen worker that leaves them unread must not keep their locks.
        v_setting := set_config('tcp_user_timeout', '${literal(IDLE_IN_TRANSACTION_MS)}', true);
        -- A locked row stays where it is. This is a statement of its own so that it sees the version that was locked.
        return query update jobwarden.jobs set ${claimedInFunction}
          where ctid = any(v_rows)
          returning ${claimedJobLine(sql`l.lane`)};
        insert into jobwarden.claims values (p_worker, p_claim, l.lane, l.name, l.queue, v_ids);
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
          return next concat_ws(${separator}, 'held', l.lane, concat(jobwarden.next_token_v1(v_turns[v_held])), v_turns[v_held].key);
        end if;
      end if;
      if v_dry then
        return next concat_ws(${separator}, 'dry', l.lane, (select c.run_at from jobwarden.jobs c
          where c.name = l.name and c.rank = l.rank and c.run_at > v_now order by c.run_at limit 1));
      end if;
    end loop;
    if p_gates is not null then perform jobwarden.close_gates_v1(v_turns, cardinality(p_ids) > 0); end if;
  end $$`;

export const surveyV1 = sql`
  create function jobwarden.survey_v1(p_worker text, p_names text[]) returns text language plpgsql stable ${fixedPlans} as $$
  begin
    return json_build_object(
      'now', jobwarden.now(),
      'stamp', ${rulesStamp},
      'held', array(select json_build_object('id', id::text, 'claim', claim) from jobwarden.running where worker = p_worker),
      'lanes', array(
        with recursive lanes(name, rank, run_at, id) as (
          select name collate "C", 2147483647, null::bigint, null::bigint
          from (select unnest(p_names) as name union all ${builtInNames}) names
          union all
          select head.* from lanes cross join lateral (
            select j.name, j.rank, j.run_at, j.id from jobwarden.jobs j
            where j.name = lanes.name and j.rank < lanes.rank and j.worker is null
            order by j.rank desc, j.run_at, j.id limit 1) head)
        select json_build_object('name', name, 'rank', rank, 'runAt', run_at, 'id', id::text) from lanes where id is not null));
  end $$`;

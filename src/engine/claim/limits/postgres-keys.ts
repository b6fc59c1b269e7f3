import { fixedPlans } from "../../../db/postgres/statements.js";
import { literal, sql } from "../../../db/sql.js";
import { FRONT_MARGIN, isFreeToStart, KEYS_AT_ONCE } from "../queries.js";

/**
 * Chooses up to `p_wanted` due jobs of a lane so that no key has more than `p_cap` running. The caller has locked the job
 * type's limiter. `keys` are those of `ids`: an enqueue can replace a job's input, and so its key, until the job is locked.
 */
export const pickKeyedFunction = sql`
  create function jobwarden.pick_keyed_v1(
    p_name text, p_rank integer, p_run_at bigint, p_id bigint, p_now bigint, p_cap integer, p_wanted integer,
    inout after_key text, out ids bigint[], out keys text[], out head_run_at bigint, out head_id bigint, out dry boolean
  ) language plpgsql ${fixedPlans} as $$
  declare
    v_front integer := case when after_key = '' then 2 * p_wanted else 0 end + ${literal(FRONT_MARGIN)};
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
      from hop where key is not null and n < ${literal(KEYS_AT_ONCE)})
    select ids || array_agg(id) filter (where id is not null), keys || array_agg(key) filter (where id is not null),
      (array_agg(key))[count(*)]
    into ids, keys, after_key from (
      select hop.key, j.id from hop left join lateral (
        select c.id from jobwarden.jobs c
        where c.name = p_name and c.rank = p_rank and c.group_key >= hop.key
          and (c.group_key, c.run_at) <= (hop.key, p_now) and c.id <> all(ids) and ${isFreeToStart}
        order by c.group_key, c.run_at, c.id limit greatest(p_cap - coalesce((v_busy ->> hop.key)::integer, 0), 0)
      ) j on true
      where n > 0 and (j.id is not null or hop.key is null or n = ${literal(KEYS_AT_ONCE)})
      limit p_wanted - cardinality(ids)) found;
  end $$`;

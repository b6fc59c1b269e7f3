import { fixedPlans } from "../../db/postgres/statements.js";
import { literal, type Sql, sql } from "../../db/sql.js";
import { CALL_BYTES, storedBytes, waitedAt } from "./groups.js";
import { isFreeToStart, isUnexpired } from "./queries.js";

// The rules of groups.ts, as functions of the server. Read that file first.

const columns = sql`c.id, c.run_at, ${waitedAt(sql`p_wait_ms`)} as waited_at, c.split_size, ${storedBytes} as bytes`;

const readyAt = sql`case when count(*) = p_max or sum(bytes) > ${literal(CALL_BYTES)} then p_now
  when count(*) > 0 then greatest(p_now, min(waited_at)) end`;

/**
 * `ids` are locked, and null unless `p_takes` and the group is ready. The rest is null if no job is due. The first look
 * locks nothing, so that a group which is still filling is not written to and hides from no other claim.
 */
const nextGroup = (name: Sql, among: Sql, due: Sql) => sql`
  create function ${name}(
    p_name text, p_rank integer, ${among}, p_now bigint, p_max integer, p_wait_ms bigint, p_takes boolean
  ) returns jobwarden.group_v1 language plpgsql ${fixedPlans} set enable_incremental_sort = off as $$
  declare
    g jobwarden.group_v1;
    v_size integer;
    v_bytes bigint;
    v_sizes integer[];
    v_each integer[];
  begin
    select (array_agg(id))[1], min(run_at), ${readyAt} into g.head_id, g.head_at, g.ready_at
    from (select ${columns} from ${due} limit p_max) waiting;
    if not p_takes or g.ready_at is distinct from p_now then return g; end if;

    select array_agg(id), min(run_at), ${readyAt}, min(split_size), sum(bytes), array_agg(split_size), array_agg(bytes)
    into g.ids, g.head_at, g.ready_at, v_size, v_bytes, v_sizes, v_each
    from (select ${columns} from ${due} limit p_max for update skip locked) waiting;
    g.head_id := g.ids[1];
    if g.ready_at is distinct from p_now then
      g.ids := null;
    elsif v_size is not null or v_bytes > ${literal(CALL_BYTES)} then
      g.ids := array(
        select id from (
          select id, row_number() over (order by place) as n, sum(bytes) over (order by place) as total
          from unnest(g.ids, v_sizes, v_each) with ordinality w(id, size, bytes, place)
          where size is not distinct from v_size) alike
        where n = 1 or (n <= coalesce(v_size, p_max) and total <= ${literal(CALL_BYTES)}));
    end if;
    return g;
  end $$`;

export const groupObjects: Sql[] = [
  sql`create type jobwarden.group_v1 as (ids bigint[], head_at bigint, head_id bigint, ready_at bigint)`,
  nextGroup(
    sql`jobwarden.next_group_v1`,
    sql`p_run_at bigint, p_id bigint`,
    sql`jobwarden.jobs c
      where c.name = p_name and c.rank = p_rank and (c.run_at, c.id) >= (p_run_at, p_id) and c.run_at <= p_now
        and ${isFreeToStart} and ${isUnexpired(sql`p_now`)}
      order by c.run_at, c.id`,
  ),
  // A key is bounded from both sides and not by equality, or the planner may filter a whole lane for it.
  nextGroup(
    sql`jobwarden.next_group_of_key_v1`,
    sql`p_key text`,
    sql`jobwarden.jobs c
      where c.name = p_name and c.rank = p_rank and c.group_key >= p_key and c.group_key <= p_key and c.worker is null
        and ${isUnexpired(sql`p_now`)}
      order by c.group_key, c.run_at, c.id`,
  ),
];

import { fixedPlans } from "../../../db/postgres/statements.js";
import { type Sql, sql } from "../../../db/sql.js";
import { placesTaken } from "../groups.js";
import { completeAndClaimThrough } from "../postgres-claim.js";

// A claim under a global cap with reserves, by the rules of locked-limiter.ts. Each queue's own places become one more
// locked limiter, under the key 'reserve QUEUE'. It is never stored, and adds to what the limiter 'unreserved' allows.

export const reserveObjects: Sql[] = [
  sql`create function jobwarden.open_reserves_v1(p_gates json) returns jobwarden.gate_turn_v1[]
    language plpgsql ${fixedPlans} as $$
    declare
      v_turns jobwarden.gate_turn_v1[] := jobwarden.open_gates_v2(p_gates);
      v_running integer;
      t jobwarden.gate_turn_v1;
      q record;
    begin
      for q in select g.place, x.queue, x.places from json_array_elements(p_gates) with ordinality g(gate, place),
        json_to_recordset(g.gate -> 'reserves') x(queue text, places integer)
      loop
        select ${placesTaken} into v_running from jobwarden.running r where r.worker > '' and r.queue = q.queue;
        t := v_turns[q.place];
        t.free := t.free - greatest(v_running - q.places, 0);
        v_turns[q.place] := t;
        t.key := 'reserve ' || q.queue; t.free := greatest(q.places - v_running, 0); t.mark_name := null;
        v_turns := v_turns || t;
      end loop;
      return v_turns;
    end $$`,

  sql`create function jobwarden.reserve_allowance_v1(
      p_turns jobwarden.gate_turn_v1[], p_places integer[], p_queue text, p_name text, p_standing float8,
      p_wanted integer, out allowed integer, out tightest integer
    ) language plpgsql immutable as $$
    declare
      v_own integer := coalesce((select t.free from unnest(p_turns) t where t.key = 'reserve ' || p_queue), 0);
      v_place integer;
      v_allowed integer;
    begin
      allowed := p_wanted;
      foreach v_place in array p_places loop
        v_allowed := (jobwarden.gate_allowance_v1(p_turns, array[v_place], p_name, p_standing, p_wanted)).allowed
          + case when (p_turns[v_place]).key = 'unreserved' then v_own else 0 end;
        if v_allowed < allowed then allowed := v_allowed; tightest := v_place; end if;
      end loop;
    end $$`,

  // Jobs that have filled their queue's own places take none from the others.
  sql`create function jobwarden.fill_reserve_v1(p_turns jobwarden.gate_turn_v1[], p_queue text, p_count integer)
    returns jobwarden.gate_turn_v1[] language plpgsql immutable as $$
    declare
      v_own integer := coalesce((select o.free from unnest(p_turns) o where o.key = 'reserve ' || p_queue), 0);
      t jobwarden.gate_turn_v1;
    begin
      for v_place in 1 .. cardinality(p_turns) loop
        t := p_turns[v_place];
        t.free := t.free + least(v_own, p_count)
          * case t.key when 'unreserved' then 1 when 'reserve ' || p_queue then -1 else 0 end;
        p_turns[v_place] := t;
      end loop;
      return p_turns;
    end $$`,

  completeAndClaimThrough({
    name: sql`jobwarden.exchange_with_reserves_v2`,
    open: sql`jobwarden.open_reserves_v1(p_gates)`,
    allowance: sql`jobwarden.reserve_allowance_v1(v_turns, l.gates, l.queue, l.name, l.standing, v_wanted)`,
    pass: sql`jobwarden.fill_reserve_v1(
      jobwarden.pass_gates_v1(v_turns, l.gates, l.name, l.insistence, v_count, v_held), l.queue, v_count)`,
  }),
];

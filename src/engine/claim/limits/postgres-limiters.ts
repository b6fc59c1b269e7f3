import { fixedPlans } from "../../../db/postgres/statements.js";
import { literal, type Sql, sql } from "../../../db/sql.js";
import { BUILT_IN_QUEUE } from "../../job/internal-names.js";
import type { CompleteAndClaim } from "../claim.js";
import { placesTaken } from "../groups.js";
import { totalSlots } from "../slots.js";
import { RESERVATION_LASTS_MS, RESERVATION_RENEWED_AFTER_MS } from "./locked-limiter.js";

// The rules of locked-limiter.ts, as functions of the server. Their text is released, and so has older words: a "gate" is
// a limiter, a "turn" a locked limiter, a "mark" a reservation, "standing" the effective priority and "insistence" the
// aged priority.

export function limitersAsJson({ limiters, freeSlots }: CompleteAndClaim): string | null {
  if (limiters.length === 0) return null;
  return JSON.stringify(
    limiters.map(({ bucket, reserves, ...limiter }) => ({
      ...limiter,
      ...(reserves.length > 0 && { reserves }),
      // The queues with a reserve are counted apart.
      except_queues: [BUILT_IN_QUEUE, ...reserves.map(({ queue }) => queue)],
      every_ms: bucket?.everyMs,
      capacity: bucket?.capacity,
      // The server counts exactly only when `wanted` more jobs could reach the cap. With reserves it always must, since
      // what those queues run beyond their own places is added to the count.
      wanted: reserves.length > 0 ? limiter.cap : totalSlots(freeSlots),
    })),
  );
}

// The condition on the worker keeps the scan on the index, which sheds ended claims long before a vacuum does.
const counted = sql`r.worker > '' and (g.name is null or r.name = g.name) and (g.queue is null or r.queue = g.queue)
  and r.queue <> all(g.except_queues)`;

export const limiterObjects: Sql[] = [
  sql`create type jobwarden.gate_turn_v1 as (key text, shared boolean, at float8, free float8, tokens float8,
    every_ms float8, capacity float8, empty_at float8, mark_name text, mark_standing float8, marked_at float8,
    changed boolean)`,

  // The locks are taken in one order, and held until the claim commits.
  sql`create function jobwarden.open_gates_v1(p_gates json) returns jobwarden.gate_turn_v1[]
    language plpgsql ${fixedPlans} as $$
    declare
      v_turns jobwarden.gate_turn_v1[] := '{}';
      v_now float8;
      v_running integer;
      s jobwarden.gates;
      g record;
    begin
      perform pg_advisory_xact_lock(hashtext('jobwarden gate'), l.id)
      from (select hashtext(x ->> 'key') as id from json_array_elements(p_gates) x order by 1) l;
      v_now := date_part('epoch', clock_timestamp()) * 1000;

      -- Count in later statements: the snapshot of the one that locks predates the lock.
      for g in select * from json_to_recordset(p_gates) x(key text, cap integer, name text, queue text,
        except_queues text[], every_ms float8, capacity float8, wanted integer)
      loop
        select * into s from jobwarden.gates where key = g.key;
        if abs(v_now - s.marked_at) > ${literal(RESERVATION_LASTS_MS)} then
          s.mark_name := null; s.mark_standing := null; s.marked_at := null;
        end if;
        if g.cap is not null then
          -- The lists of claims give an upper bound, which will do while the cap is out of reach.
          select coalesce(sum(cardinality(r.job_ids)), 0) into v_running from jobwarden.claims r where ${counted};
          if v_running > 0 and v_running + g.wanted >= g.cap then
            select count(*) into v_running from jobwarden.running r where ${counted};
          end if;
        end if;
        v_turns := v_turns || row(g.key, g.name is null, v_now, coalesce(g.cap - v_running, 'infinity'::float8),
          case when g.every_ms is null then 'infinity' when s.empty_at > v_now + 1 then g.capacity
            else least(g.capacity, (v_now - s.empty_at) / g.every_ms) end,
          g.every_ms, g.capacity, s.empty_at, s.mark_name, s.mark_standing, s.marked_at, false)::jobwarden.gate_turn_v1;
      end loop;
      return v_turns;
    end $$`,

  // `tightest` is the first limiter that allows the fewest, or null if all allow what is wanted.
  sql`create function jobwarden.gate_allowance_v1(
      p_turns jobwarden.gate_turn_v1[], p_places integer[], p_name text, p_standing float8, p_wanted integer,
      out allowed integer, out tightest integer
    ) language plpgsql immutable as $$
    declare
      v_place integer;
      v_allowed float8;
      t jobwarden.gate_turn_v1;
    begin
      allowed := p_wanted;
      foreach v_place in array p_places loop
        t := p_turns[v_place];
        v_allowed := greatest(0, least(t.free, floor(t.tokens))
          - case when t.mark_name <> p_name and p_standing <= t.mark_standing then 1 else 0 end);
        if v_allowed < allowed then allowed := v_allowed; tightest := v_place; end if;
      end loop;
    end $$`,

  sql`create function jobwarden.pass_gates_v1(
      p_turns jobwarden.gate_turn_v1[], p_places integer[], p_name text, p_insistence float8, p_count integer, p_held integer
    ) returns jobwarden.gate_turn_v1[] language plpgsql immutable as $$
    declare
      v_place integer;
      t jobwarden.gate_turn_v1;
    begin
      foreach v_place in array p_places loop
        t := p_turns[v_place];
        t.free := t.free - p_count;
        if t.every_ms is not null and p_count > 0 then
          t.tokens := t.tokens - p_count; t.empty_at := t.at - t.tokens * t.every_ms; t.changed := true;
        end if;
        if v_place is distinct from p_held then
          if t.mark_name = p_name then
            t.mark_name := null; t.mark_standing := null; t.marked_at := null; t.changed := true;
          end if;
        elsif t.shared and (case when t.mark_name = p_name
          then t.mark_standing <> p_insistence or t.at - t.marked_at >= ${literal(RESERVATION_RENEWED_AFTER_MS)}
          else t.mark_standing is null or p_insistence > t.mark_standing end)
        then
          t.mark_name := p_name; t.mark_standing := p_insistence; t.marked_at := t.at; t.changed := true;
        end if;
        p_turns[v_place] := t;
      end loop;
      return p_turns;
    end $$`,

  sql`create function jobwarden.next_token_v1(t jobwarden.gate_turn_v1) returns bigint language sql immutable as $$
    select case when floor(t.tokens) + 1 <= least(t.free, coalesce(t.capacity, 0))
      then ceil(t.at + (floor(t.tokens) + 1 - t.tokens) * t.every_ms)::bigint end $$`,

  // Saves what has changed. If a place was freed and left for a reservation, it notifies the workers, so that the one
  // that waits for it need not wait for its next poll.
  sql`create function jobwarden.close_gates_v1(p_turns jobwarden.gate_turn_v1[], p_freed boolean) returns void
    language plpgsql ${fixedPlans} as $$
    declare t jobwarden.gate_turn_v1;
    begin
      foreach t in array p_turns loop
        if t.changed then
          insert into jobwarden.gates (key, empty_at, mark_name, mark_standing, marked_at)
          values (t.key, t.empty_at, t.mark_name, t.mark_standing, t.marked_at)
          on conflict (key) do update set empty_at = excluded.empty_at, mark_name = excluded.mark_name,
            mark_standing = excluded.mark_standing, marked_at = excluded.marked_at;
        end if;
        if p_freed and t.mark_name is not null and t.free = 1 and t.tokens >= 1 then
          perform pg_notify('jobwarden', 'look');
        end if;
      end loop;
    end $$`,
];

/** Takes the place of `open_gates_v1`, and counts a call of `runMany` once. */
export const openLimitersFunction = sql`create function jobwarden.open_gates_v2(p_gates json) returns jobwarden.gate_turn_v1[]
    language plpgsql ${fixedPlans} as $$
    declare
      v_turns jobwarden.gate_turn_v1[] := '{}';
      v_now float8;
      v_running integer;
      s jobwarden.gates;
      g record;
    begin
      perform pg_advisory_xact_lock(hashtext('jobwarden gate'), l.id)
      from (select hashtext(x ->> 'key') as id from json_array_elements(p_gates) x order by 1) l;
      v_now := date_part('epoch', clock_timestamp()) * 1000;

      -- Count in later statements: the snapshot of the one that locks predates the lock.
      for g in select * from json_to_recordset(p_gates) x(key text, cap integer, name text, queue text,
        except_queues text[], every_ms float8, capacity float8, wanted integer)
      loop
        select * into s from jobwarden.gates where key = g.key;
        if abs(v_now - s.marked_at) > ${literal(RESERVATION_LASTS_MS)} then
          s.mark_name := null; s.mark_standing := null; s.marked_at := null;
        end if;
        if g.cap is not null then
          -- The lists of claims give an upper bound, which will do while the cap is out of reach.
          select coalesce(sum(coalesce(r.calls, cardinality(r.job_ids))), 0) into v_running from jobwarden.claims r where ${counted};
          if v_running > 0 and v_running + g.wanted >= g.cap then
            select ${placesTaken} into v_running from jobwarden.running r where ${counted};
          end if;
        end if;
        v_turns := v_turns || row(g.key, g.name is null, v_now, coalesce(g.cap - v_running, 'infinity'::float8),
          case when g.every_ms is null then 'infinity' when s.empty_at > v_now + 1 then g.capacity
            else least(g.capacity, (v_now - s.empty_at) / g.every_ms) end,
          g.every_ms, g.capacity, s.empty_at, s.mark_name, s.mark_standing, s.marked_at, false)::jobwarden.gate_turn_v1;
      end loop;
      return v_turns;
    end $$`;

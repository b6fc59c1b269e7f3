import type { NewJob } from "../../core/new-job.js";
import { sql } from "../sql.js";
import { only, type Work } from "../work.js";

// A function keeps its plans with no prepared statement, so it is as fast behind PgBouncer as without.
// An array that holds nothing but nulls is passed as null, and unnest pads it.
export const insertFunction = sql`
  create function jobwarden.insert_jobs_v1(
    p_receipt uuid, p_hint integer, p_uuids uuid[], p_names text[], p_queues text[], p_priorities integer[],
    p_run_ats bigint[], p_delays bigint[], p_inputs text[], p_secrets text[], p_refs text[], p_keys text[],
    p_keep_key_ms bigint[], p_after_ids bigint[], p_group_keys text[], p_batch_ids bigint[], p_batch_items integer[],
    p_traces text[]
  ) returns text language plpgsql set plan_cache_mode = force_generic_plan set jit = off as $$
  declare
    v_now bigint := jobwarden.now();
    v_ids bigint[];
  begin
    with inserted as (
      insert into jobwarden.jobs (uuid, name, queue, priority, rank, created_at, run_at, input, secrets, refs, key,
        keep_key_ms, after_id, group_key, batch_id, batch_items, trace)
      select n.uuid, n.name, n.queue, n.priority, n.priority, v_now, coalesce(n.run_at, v_now + coalesce(n.delay, 0)),
        n.input, n.secrets, n.refs, n.key, n.keep_key_ms, n.after_id, n.group_key, n.batch_id, n.batch_items, n.trace
      from unnest(p_uuids, p_names, p_queues, p_priorities, p_run_ats, p_delays, p_inputs, p_secrets, p_refs, p_keys,
        p_keep_key_ms, p_after_ids, p_group_keys, p_batch_ids, p_batch_items, p_traces) n(uuid, name, queue, priority,
        run_at, delay, input, secrets, refs, key, keep_key_ms, after_id, group_key, batch_id, batch_items, trace)
      returning id)
    select array_agg(id order by id) into v_ids from inserted;

    if p_refs is not null then
      insert into jobwarden.refs (job_id, key, value)
      select n.id, r.key, r.value from unnest(v_ids, p_refs) n(id, refs), json_each_text(n.refs::json) r;
    end if;
    if p_receipt is not null then
      insert into jobwarden.receipts values (p_receipt, v_now, array_to_string(v_ids, ','));
    end if;
    if p_hint = 1 then
      perform pg_notify('jobwarden', 'due ' || min(coalesce(n.run_at, v_now + coalesce(n.delay, 0))) || ' ' || n.priority || ' ' || n.name)
      from unnest(p_names, p_priorities, p_run_ats, p_delays) n(name, priority, run_at, delay) group by n.name, n.priority;
    end if;
    return array_to_string(v_ids, ',');
  end $$`;

export function* insertJobs(
  jobs: readonly NewJob[],
  options: { receipt: string | null; hint: boolean },
): Work<string[]> {
  const column = (read: (job: NewJob) => string | number | null) => {
    const values = jobs.map(read);
    return values.some((value) => value !== null) ? values : null;
  };
  const { ids } = yield* only<{ ids: string }>(sql`
    select jobwarden.insert_jobs_v1(${options.receipt}, ${Number(options.hint)}, ${column((job) => job.uuid)},
      ${column((job) => job.name)}, ${column((job) => job.queue)}, ${column((job) => job.priority)},
      ${column((job) => job.runAt)}, ${column((job) => job.delayMs || null)}, ${column((job) => job.input.text)},
      ${column((job) => job.input.secrets)}, ${column((job) => job.refs && JSON.stringify(job.refs))},
      ${column((job) => job.key)}, ${column((job) => job.keepKeyMs)}, ${column((job) => job.afterId)},
      ${column((job) => job.groupKey)}, ${column((job) => job.batch?.id ?? null)},
      ${column((job) => job.batch?.items ?? null)}, ${column((job) => job.trace ?? null)}) as ids`);
  return ids.split(",");
}

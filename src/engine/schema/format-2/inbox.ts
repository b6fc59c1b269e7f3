import { generatedId, identifier, prefix } from "../../../db/columns.js";
import { type Dialect, notify, type Sql, sql } from "../../../db/sql.js";

/*
 * Users call this by name and grant it to their roles, so it has no version, and a later format may only replace its body.
 * It is one function for every type of input, so that a grant need not list signatures. It runs with its owner's rights, and
 * therefore takes only built-in types: a cast from another one is its caller's code.
 * It raises an error only for a mistake in the call. What depends on a row's data must not undo the caller's write.
 */
const enqueueFunction = sql`
  create function jobwarden.enqueue(name text, input anycompatible default null::text, key text default null,
    delay interval default null
  ) returns void language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
  declare
    v_now bigint := jobwarden.now();
  begin
    if name is null or name !~ '^[^[:cntrl:]]{1,128}$' or name <> btrim(name) then
      raise invalid_parameter_value using message =
        'A job''s name has 1 to 128 characters, with no control characters and no spaces at its ends. Give the name first, then the input.';
    end if;
    if pg_typeof(input) not in ('json'::regtype, 'jsonb'::regtype, 'text'::regtype, 'varchar'::regtype) then
      raise datatype_mismatch using message =
        format('The input of "%s" has the type %s, and must be JSON. Wrap it in to_jsonb().', name, pg_typeof(input));
    end if;
    if delay > interval '3653 days' then
      raise invalid_parameter_value using message = format('The delay of "%s" is over ten years. Give a shorter one.', name);
    end if;
    insert into jobwarden.inbox (name, input, key, created_at, delay_ms)
    values (name, input::text::json::text, key, v_now,
      case when delay is not null then date_part('epoch', greatest(delay, interval '0')) * 1000 end);
    -- Transactions that notify commit one at a time, across the whole server. So only one at a time does, and the workers'
    -- poll finds the rows of the others.
    if pg_try_advisory_xact_lock(hashtext('jobwarden inbox')) then perform ${notify(sql`'look'`)}; end if;
  end $$`;

/** SQLite has the table too, always empty, so that what reads it is written once. */
export const inboxChanges = (dialect: Dialect): Sql[] => [
  // Jobs that were enqueued from SQL, as they were given, until a worker has checked them. See `engine/inbox/`.
  sql`create table jobwarden.inbox (
    id ${generatedId},
    created_at bigint not null,
    delay_ms bigint,
    name ${identifier} not null,
    key text,
    input text
  )`,
  sql`create index ${prefix}inbox_by_name on jobwarden.inbox (name, id)`,
  ...(dialect === "postgres"
    ? [
        // Its rows hold secrets in clear, and ANALYZE would keep samples of them in pg_statistic.
        sql`alter table jobwarden.inbox alter input set statistics 0, alter key set statistics 0,
          set (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 100, vacuum_truncate = off)`,
        enqueueFunction,
        sql`revoke execute on function jobwarden.enqueue from public`,
      ]
    : []),
];

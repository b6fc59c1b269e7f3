import { counted } from "../../base/phrases.js";
import { sql } from "../../db/sql.js";
import { first, type Work } from "../../db/work.js";

/** What keeps PostgreSQL from removing the rows of finished jobs for longest. */
export interface OldestSnapshot {
  kind: "process" | "slot" | "prepared";
  /** The process id, or the name of the replication slot or prepared transaction. */
  id: string;
  application: string | null;
  /** How many transactions have begun since. */
  age: number;
}

/** In transactions. Each can leave a batch of rows that workers have to step over. */
const OLD_AGE = 20_000;

export function isOld(snapshot: OldestSnapshot | null | undefined): snapshot is OldestSnapshot {
  return (snapshot?.age ?? 0) >= OLD_AGE;
}

/** `fact` is a clause to follow "the". */
export function describeSnapshot({ kind, id, application, age }: OldestSnapshot): { fact: string; fix: string } {
  const [holder, fix] = {
    process: [
      `database process ${id}${application ? ` (${application})` : ""}`,
      `Let its transaction end, or end it with "select pg_terminate_backend(${id})". If it serves a replica, end the long query there.`,
    ],
    slot: [`replication slot "${id}"`, "End the long query on its replica, or drop the slot if the replica is gone."],
    prepared: [`prepared transaction "${id}"`, "Commit it or roll it back."],
  }[kind] as [string, string];
  return { fact: `${holder} has held a snapshot for ${counted(age, "transaction")}`, fix };
}

/**
 * The age is in transactions, since a role without privileges sees that of other roles, but not their times.
 * A transaction that has written, in any database, makes every later snapshot as old as itself. So it wins a tie.
 */
export function readOldestSnapshot(): Work<OldestSnapshot | undefined> {
  return first(sql`
    select kind, id, application, age from (
      select 'process' as kind, pid::text as id, nullif(application_name, '') as application,
        age(backend_xid) as age, true as wrote
      from pg_stat_activity where usesysid is not null
      union all select 'prepared', gid, null, age(transaction), true from pg_prepared_xacts
      union all select 'process', pid::text, nullif(application_name, ''), age(backend_xmin), false from pg_stat_activity
      where (datname = current_database() or datname is null) and usesysid is not null and pid <> pg_backend_pid()
      union all select 'slot', slot_name::text, null, age(xmin), false from pg_replication_slots
    ) holders where age is not null order by age desc, wrote desc limit 1`);
}

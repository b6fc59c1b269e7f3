import { type Sql, sql } from "../../db/sql.js";
import { holds, rows, type Work } from "../../db/work.js";
import type { Predecessor } from "../../engine/recover/retirement.js";
import type { Publisher } from "./queries.js";

// A process counts as live here until it has stopped or been declared lost. After an outage of the database every lease
// has run out, and the first process back must not retire what the others declare.

function isLive(publisher: Sql): Sql {
  return sql`exists (select 1 from jobwarden.workers w where w.id = ${publisher} and w.state = 'live')`;
}

function liveDeclarations(name: Sql): Sql {
  return sql`select 1 from jobwarden.definitions o
    where o.kind = 'schedule' and o.name = ${name} and ${isLive(sql`o.publisher`)}`;
}

/** Rows `d` of `definitions` that should be in force and are not. */
const winners = sql`
  from jobwarden.definitions d left join jobwarden.schedules s on s.name = d.name
  where d.kind = 'schedule' and ${isLive(sql`d.publisher`)} and coalesce(s.publisher, '') <> d.publisher
    and not exists (${liveDeclarations(sql`d.name`)} and (o.published_at, o.publisher) > (d.published_at, d.publisher))`;

/** For a row `w` of `workers`. A lost one's `ended_at` is only when that was noticed. */
export const lastSeenAt = sql`case when w.state = 'stopped' then w.ended_at else w.renewed_at end`;

/** A process publishes as it registers, so there is more to do only once the publisher of a schedule has gone. */
export const anyPublisherGone = sql`(
  select 1 from jobwarden.schedules s where s.publisher is not null and not ${isLive(sql`s.publisher`)}
  order by s.publisher limit 1) is not null`;

/** The schedules that this process should write, by name; with `only`, that one if it should. */
export function* namesToPublish(publisher: string, only?: string): Work<(Publisher & { name: string })[]> {
  return yield* rows(sql`
    select d.name, d.publisher as id, d.published_at ${winners} and d.publisher = ${publisher}
      and ${only === undefined ? sql`true` : sql`d.name = ${only}`} order by d.name`);
}

/** The schedules that nobody declares any more and whose job this worker runs, each with its last publisher. */
export function readOmitted(worker: string): Work<(Predecessor & { name: string; workerStartedAt: number })[]> {
  return rows(sql`
    select s.name, d.published_at as worker_started_at, s.published_at as started_at, w.role, w.state,
      ${lastSeenAt} as last_seen_at
    from jobwarden.schedules s join jobwarden.definitions d on d.kind = 'job' and d.name = s.job
      left join jobwarden.workers w on w.id = s.publisher
    where s.publisher is not null and d.publisher = ${worker} and d.runs = 1 and ${isLive(sql`d.publisher`)}
      and not exists (${liveDeclarations(sql`s.name`)}) order by s.name`);
}

export function isDeclared(name: string): Work<boolean> {
  return holds(sql`exists (${liveDeclarations(sql`${name}`)})`);
}

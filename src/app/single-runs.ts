import { sql } from "../db/sql.js";
import { only, rows, type Work } from "../db/work.js";
import type { Definition } from "../engine/job/definitions.js";

// A visit is one `work --once`: a worker that is expected to come back.

export function visitDefinitions(jobNames: readonly string[]): Definition[] {
  return jobNames.map((name) => ({ kind: "visit", name, runs: false, body: {} }));
}

/** For each job name, when a visit that runs it was last alive. */
export function* readLastVisits(): Work<Map<string, number>> {
  const visits = yield* rows<{ name: string; at: number }>(sql`
    select d.name, max(w.renewed_at) as at from jobwarden.definitions d join jobwarden.workers w on w.id = d.publisher
    where d.kind = 'visit' group by d.name`);
  return new Map(visits.map(({ name, at }) => [name, at]));
}

/** A job is due at this moment if neither its run time nor its id is beyond these. */
export function readCutoff(): Work<{ now: number; lastId: string }> {
  return only(
    sql`select jobwarden.now() as now, cast(coalesce((select max(id) from jobwarden.jobs), 0) as text) as last_id`,
  );
}

/** The wait until every suspect worker that holds a job can be judged; null if there is none. */
export function* untilSuspectsJudged(): Work<number | null> {
  const { waitMs } = yield* only<{ waitMs: number | null }>(sql`
    select max(w.suspect_until) - jobwarden.now() as wait_ms from jobwarden.workers w
    where w.state = 'live' and w.suspect_until is not null
      and exists (select 1 from jobwarden.running r where r.worker = w.id)`);
  return waitMs;
}

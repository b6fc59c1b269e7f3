import { type Sql, separator, sql } from "../../db/sql.js";
import type { ClaimedJob } from "./claim.js";

// A claimed job reaches the worker as one line of text: both drivers take longer over each further column than it takes
// to split the line.

/** For a row of `jobs` that has been claimed. */
export function claimedJobLine(lane: Sql): Sql {
  return sql`concat_ws(${separator}, 'job', ${lane}, id, uuid, attempts, run_at, journaled, coalesce(trace, ''),
    coalesce(refs, ''), coalesce(secrets, ''), input)`;
}

export function readClaimedJob(fields: readonly string[]): ClaimedJob {
  return {
    lane: Number(fields[1]),
    id: fields[2] as string,
    uuid: fields[3] as string,
    attempts: Number(fields[4]),
    runAt: Number(fields[5]),
    journaled: Number(fields[6]),
    trace: fields[7] || null,
    refs: fields[8] || null,
    secrets: fields[9] || null,
    input: fields[10] as string,
  };
}

/** The names of the built-in jobs that exist now. Every worker polls for them beside its own. */
export const builtInNames = sql`select name from jobwarden.drills`;

/** True for a row `c` of `jobs` that neither runs nor waits for the job before it with the same key. */
export const isFreeToStart = sql`(c.worker is null
  and (c.after_id is null or (select 1 from jobwarden.jobs p where p.id = c.after_id) is null))`;

// With `perKey`, a claim first takes what it may from the front of the lane, in order. If saturated keys fill the front,
// it hops from key to key instead, so however many jobs a saturated key has, they cost it one step.

/** How many jobs the front holds beyond twice those wanted; and in all while a search of the keys is under way. */
export const FRONT_MARGIN = 8;
export const KEYS_AT_ONCE = 500;

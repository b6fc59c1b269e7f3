import { type Sql, separator, sql } from "../../db/sql.js";
import type { Timeouts } from "../job/job-policy.js";
import { lastingColumnNames } from "../schema/job-tables.js";
import type { ClaimedJob } from "./claim.js";

type Value = Sql | string | number | null;
type ClaimValues = Record<"worker" | "claim" | "version" | "queue" | "now" | keyof Timeouts, Value>;

/** What a claim writes into a job's row. Released migrations hold this text, down to its indentation. */
export function claimedColumns({ worker, claim, version, queue, now, softMs, progressMs, hardMs }: ClaimValues): Sql {
  return sql`worker = ${worker}, claim = ${claim}, attempts = attempts + 1,
            version = ${version}, queue = ${queue}, started_at = ${now}, moved_at = ${now},
            first_attempt_at = coalesce(first_attempt_at, ${now}), soft_ms = ${softMs}, progress_ms = ${progressMs},
            hard_ms = ${hardMs}`;
}

/** What a success copies from `jobs` to `finished`. */
export const succeededColumns = sql`${lastingColumnNames}, attempts, worker, claim, incident_id`;

// A claimed job reaches the worker as one line of text: both drivers take longer over each further column than it takes
// to split the line.

/** For a row of `jobs` that has been claimed. */
export function claimedJobLine(lane: Sql): Sql {
  return sql`concat_ws(${separator}, 'job', ${lane}, id, uuid, attempts, run_at, journaled, coalesce(trace, ''),
    coalesce(refs, ''), coalesce(secrets, ''), input)`;
}

/** The same for one of the jobs of a call. */
export function claimedMemberLine(lane: Sql): Sql {
  return sql`concat_ws(${separator}, ${claimedJobLine(lane)}, call_id)`;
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
    callId: fields[11] ?? null,
  };
}

/** The names of the built-in jobs that exist now. Every worker polls for them beside its own. */
export const builtInNames = sql`select name from jobwarden.drills`;

/** True for a row `c` of `jobs` that neither runs nor waits for the job before it with the same key. */
export const isFreeToStart = sql`(c.worker is null
  and (c.after_id is null or (select 1 from jobwarden.jobs p where p.id = c.after_id) is null))`;

/** True for a row `c` of `jobs`, unless it has not started within its `expireAfter`. */
export function isUnexpired(now: Sql): Sql {
  return sql`(c.expire_ms is null or c.started_at is not null or c.run_at + c.expire_ms > ${now})`;
}

/*
 * A job with `expire_ms` that has not started by `run_at + expire_ms` never starts: no claim takes it (`isUnexpired`). It stays in
 * `jobs` until the task in `features/expiry/` buries it, or an enqueue that wants its unique key does.
 */
import { isoTime } from "../../base/phrases.js";
import { type Sql, sql } from "../../db/sql.js";
import { first, type Work } from "../../db/work.js";
import { applyEndings } from "./queries.js";

/** For a row `j` of `jobs`: when it expires. Null if it has no `expireAfter`, or has started. */
export const expiresAt: Sql = sql`(case when j.started_at is null then j.run_at + j.expire_ms end)`;

export interface ExpiredJob {
  id: string;
  expiresAt: number;
}

/** The jobs must be locked. A dead letter does not keep `expire_ms`, so it runs when it is requeued. */
export function buryExpired(jobs: readonly ExpiredJob[]): Work<void> {
  return applyEndings(
    jobs.map(({ id, expiresAt }) => {
      const note = `It had not started by ${isoTime(expiresAt)}, when its expireAfter ran out.`;
      return { id, abandoned: false, attempt: null, next: { state: "dead", deadReason: "expired", note } };
    }),
  );
}

export function* readExpiry(id: string): Work<number | null> {
  const job = yield* first<{ at: number | null }>(
    sql`select ${expiresAt} as at from jobwarden.jobs j where j.id = cast(${id} as bigint)`,
  );
  return job?.at ?? null;
}

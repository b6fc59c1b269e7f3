import { DAY } from "../../../base/duration.js";
import { sql } from "../../../db/sql.js";
import { rows, run, type Work } from "../../../db/work.js";
import type { HeldSpan } from "./holds.js";
import type { LimitSource, Scope } from "./limits.js";

const KEEP_MS = 90 * DAY;

/**
 * From now until `endHold` or `until`, waiting does not count toward the retry deadlines of the scope's jobs. No job's
 * row is touched: the time is given back when its next attempt ends. It replaces a hold of this source that is in force.
 */
export function* beginHold(scope: Scope, source: LimitSource, until: number | null = null): Work<void> {
  yield* endHold(scope, source);
  yield* run(sql`delete from jobwarden.holds where ends_at < jobwarden.now() - ${KEEP_MS}`);
  yield* run(sql`
    insert into jobwarden.holds (kind, name, source, since, ends_at)
    values (${scope.kind}, ${scope.name}, ${source}, jobwarden.now(), ${until})`);
}

export function* endHold({ kind, name }: Scope, source: LimitSource): Work<void> {
  yield* run(sql`
    update jobwarden.holds set ends_at = jobwarden.now()
    where kind = ${kind} and name = ${name} and source = ${source} and (ends_at is null or ends_at > jobwarden.now())`);
}

/** The holds that were in force at or after this time. */
export function readHolds(from: number): Work<HeldSpan[]> {
  return rows(sql`
    select kind, name, since, ends_at as "until" from jobwarden.holds where ends_at is null or ends_at > ${from}`);
}

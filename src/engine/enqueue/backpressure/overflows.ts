import { sql, tableOf } from "../../../db/sql.js";
import { databaseTime, rows, run, type Work } from "../../../db/work.js";
import { foldOverflows, type OverflowTotal } from "../../../features/job-alerts/queue-full-rules.js";
import type { Overflow } from "./admission.js";

const columns = sql`queue, fate, cause, jobs, first_at, last_at`;

export const anyOverflow = sql`exists (select 1 from jobwarden.overflows)`;

/** Their times are relative to now, so at most zero. */
export function* addOverflows(overflows: readonly (Overflow & Partial<OverflowTotal>)[]): Work<void> {
  const some = overflows.filter((each) => each.jobs > 0);
  if (some.length === 0) return;
  const now = yield* databaseTime();
  const at = (offset = 0) => now + Math.round(offset);
  yield* insertTotals(
    some.map((each) => ({ ...each, firstAt: at(each.firstAt), lastAt: at(each.lastAt) })),
    0,
  );
}

/** Returns what no check has seen yet, and adds it to the totals. Only the check that holds the turn calls it. */
export function* countOverflows(limit: number): Work<OverflowTotal[]> {
  const fresh = yield* rows<OverflowTotal>(sql`
    delete from jobwarden.overflows
    where id in (select id from jobwarden.overflows where counted = 0 order by id limit ${limit}) returning ${columns}`);
  if (fresh.length === 0) return [];
  const before = yield* rows<OverflowTotal>(
    sql`delete from jobwarden.overflows where counted = 1 returning ${columns}`,
  );
  yield* insertTotals(foldOverflows([...before, ...fresh]), 1);
  return fresh;
}

export function readOverflowTotals(queue: string): Work<OverflowTotal[]> {
  return rows(sql`select ${columns} from jobwarden.overflows where counted = 1 and queue = ${queue}`);
}

export function* forgetOverflowTotals(queue: string): Work<void> {
  yield* run(sql`delete from jobwarden.overflows where counted = 1 and queue = ${queue}`);
}

function* insertTotals(totals: readonly OverflowTotal[], counted: 0 | 1): Work<void> {
  const table = tableOf(totals, {
    queue: ["text", (each) => each.queue],
    fate: ["text", (each) => each.fate],
    cause: ["text", (each) => each.cause],
    jobs: ["bigint", (each) => each.jobs],
    first_at: ["bigint", (each) => each.firstAt],
    last_at: ["bigint", (each) => each.lastAt],
  });
  yield* run(sql`insert into jobwarden.overflows (${columns}, counted) select o.*, ${counted} from ${table} o`);
}

import { messageOf } from "../../../base/errors.js";
import type { Logger } from "../../../base/logger.js";
import { sql, tableOf } from "../../../db/sql.js";
import type { Database } from "../../../db/store.js";
import { databaseTime, rows, run, type Work } from "../../../db/work.js";
import type { Overflow } from "./admission.js";
import { foldOverflows, type OverflowTotal } from "./admission.js";

const WRITE_EVERY_MS = 1_000;

const columns = sql`queue, fate, cause, jobs, first_at, last_at`;

export const anyOverflow = sql`exists (select 1 from jobwarden.overflows)`;

/** Their times are relative to now, so at most zero. */
export function* addOverflows(overflows: readonly (Overflow & Partial<OverflowTotal>)[]): Work<void> {
  const some = overflows.filter((each) => each.jobs > 0);
  if (some.length === 0) return;
  const now = yield* databaseTime();
  const at = (offset = 0) => now + Math.round(offset);
  const totals = some.map((each) => ({ ...each, firstAt: at(each.firstAt), lastAt: at(each.lastAt) }));
  yield* insertTotals(totals, 0);
}

/** Returns what no check has seen yet, and adds it to the totals. Only the check that holds the task lock calls it. */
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

/** Records refusals apart from the refused transaction: the first at once, and later ones together, once a second. */
export function refusalLog(write: Database["write"], logger: Logger) {
  /** Their times are on the clock of `performance.now()`. */
  let unsaved: OverflowTotal[] = [];
  let savedAt = Number.NEGATIVE_INFINITY;
  let timer: NodeJS.Timeout | undefined;

  async function note(refusal: Overflow): Promise<void> {
    const now = performance.now();
    unsaved = foldOverflows([...unsaved, { ...refusal, firstAt: now, lastAt: now }]);
    const waitMs = savedAt + WRITE_EVERY_MS - now;
    if (waitMs <= 0) await flush();
    else timer ??= setTimeout(flush, waitMs);
  }

  /** Never rejects: the caller is to hear of its refusal, whatever becomes of the record. */
  async function flush(): Promise<void> {
    clearTimeout(timer);
    timer = undefined;
    const refusals = unsaved.splice(0);
    if (refusals.length === 0) return;
    const now = performance.now();
    savedAt = now;
    const relative = refusals.map((each) => ({ ...each, firstAt: each.firstAt - now, lastAt: each.lastAt - now }));
    try {
      await write(() => addOverflows(relative));
    } catch (error) {
      unsaved = foldOverflows([...unsaved, ...refusals]);
      const queues = refusals.map((each) => each.queue);
      logger.warn({ queues }, `Could not record that a full queue refused jobs: ${messageOf(error)}`);
    }
  }

  return { note, flush };
}

import { groupBy } from "../../../base/collections.js";
import { JobwardenError } from "../../../base/errors.js";
import type { StoredValue } from "../../../base/values/stored-value.js";
import { inIds, inTexts, literal, type Sql, sql } from "../../../db/sql.js";
import { rows, type Work } from "../../../db/work.js";
import type { Fence } from "../../claim/claim.js";
import type { Hooks } from "../../hooks.js";
import { withPresentState } from "../../settle/on-dead-queries.js";
import { readWaitsOfJobs } from "../../wait/states.js";
import type { JournalEntry } from "./journal.js";
import { checkFences } from "./journal-writes.js";
import { trailOf } from "./path.js";

/** A job's step results come with its journal while they are no more than this in all. */
const FEW_RESULT_BYTES = 256 * 1024;
/** Up to this size, which leaves out those results, a journal needs no room of its worker's. */
const SMALL_JOURNAL_BYTES = 2 ** 20;
/** What an entry or a child counts for, apart from its value. */
const ROW_BYTES = 150;

export interface ReadEntry extends JournalEntry {
  /**
   * The size of a result that is left for `readResults`. `value` then has only its first character, which tells whether
   * the result was kept whole.
   */
  unreadBytes?: number | null;
}

const bytesOf = (column: Sql) => sql`coalesce(octet_length(${column}), 0)`;
const entryBytes = sql`(${bytesOf(sql`value`)} + ${bytesOf(sql`secrets`)})`;
const isResult = sql`(kind = 'step' and coalesce(trail, '') not like '%"wait":%')`;

/** A journal entry or a reservation as it is selected. */
export type Row<T> = Omit<T, "atMostOnce" | "value"> & {
  atMostOnce: number;
  text: string | null;
  secrets: string | null;
};

export function fromRow<Read extends Row<unknown>>({ atMostOnce, text, secrets, ...rest }: Read) {
  return { ...rest, atMostOnce: atMostOnce === 1, value: text === null ? null : { text, secrets } };
}

/** The size of all that an attempt of the job `s.job_id` gets from its events and its children. */
const awaitedBytes = sql`
  coalesce((select sum((select ${bytesOf(sql`e.value`)} + ${bytesOf(sql`e.secrets`)} from jobwarden.events e where e.key = w.event))
    from jobwarden.waits w where w.job_id = s.job_id), 0) +
  coalesce((select sum(${literal(ROW_BYTES)} + ${bytesOf(sql`c.error`)} +
      coalesce((select octet_length(f.result) from jobwarden.finished f where f.id = c.job_id), ${bytesOf(sql`c.result`)}))
    from jobwarden.children c where c.parent_id = s.job_id), 0)`;

/**
 * What earlier attempts have left for each of these jobs. How its waits stand comes as entries of kind `wait`. With
 * `onlySmall`, a journal that is large even without its steps' results is not read, and its size stands in its place.
 */
export function* readJournals(
  jobIds: readonly string[],
  hooks: readonly Hooks[],
  { onlySmall }: { onlySmall: boolean },
): Work<(ReadEntry[] | number)[]> {
  const wanted = sql`job_id ${inIds(jobIds)}
    and kind in ('step', 'checkpoint', 'batch', 'tick', 'death', 'failure', 'needed', 'excused', 'made')`;
  const isUnread = sql`job_id in (select job_id from sizes where results > ${literal(FEW_RESULT_BYTES)}) and ${isResult}`;
  const isLarge = sql`rest > ${literal(SMALL_JOURNAL_BYTES)}`;
  // One statement, so that a small journal pays no round trip for being weighed.
  const all = yield* rows<Row<ReadEntry> & { id: string }>(sql`
    with sizes as materialized (
      select job_id, results, ${onlySmall ? sql`rest + ${awaitedBytes}` : sql`0`} as rest from (
        select job_id, sum(case when ${isResult} then ${entryBytes} else 0 end) as results,
          sum(${literal(ROW_BYTES)} + case when ${isResult} then 0 else ${entryBytes} end) as rest
        from jobwarden.journal where ${wanted} group by job_id) s)
    select cast(job_id as text) as id, kind, name, position, parent, at_most_once, trail,
      case when ${isUnread} then substr(value, 1, 1) else value end as text,
      case when ${isUnread} then null else secrets end as secrets,
      case when ${isUnread} then ${entryBytes} end as unread_bytes
    from jobwarden.journal where ${wanted} and job_id not in (select job_id from sizes where ${isLarge})
    union all
    select cast(job_id as text), null, null, null, null, null, null, null, null, rest from sizes where ${isLarge}`);
  // The row of a large journal has only its size.
  const sizes = new Map(all.flatMap(({ id, kind, unreadBytes }) => (kind ? [] : [[id, unreadBytes ?? 0]])));
  const found = all.filter(({ kind }) => kind);
  for (const entry of found) if (entry.kind === "death" && entry.text) entry.text = yield* withPresentState(entry.text);
  const stored = groupBy(found, ({ id }) => id);

  const waits = found.filter(({ kind, trail }) => kind === "step" && trail?.includes('"wait":'));
  const joined = waits.filter((entry) => entry.text !== null && trailOf(entry).wait === "jobs");
  const states = yield* readWaitsOfJobs(
    [...new Set(waits.map(({ id }) => id))],
    joined.map(({ id, name }) => ({ id, step: name })),
  );

  const journals = jobIds.map((jobId): ReadEntry[] => [
    ...(stored.get(jobId) ?? []).map(({ id: _, ...entry }) => fromRow(entry)),
    ...(states.get(jobId) ?? []).map((state): JournalEntry => {
      const value = { text: JSON.stringify(state), secrets: null };
      return { kind: "wait", name: state.step, position: 0, atMostOnce: false, value };
    }),
  ]);
  for (const { onJournalRead } of hooks)
    if (onJournalRead) for (const journal of journals) yield* onJournalRead(journal);
  return jobIds.map((id, index) => sizes.get(id) ?? (journals[index] as ReadEntry[]));
}

/** The results of these finished steps, in their order. Null if the attempt no longer holds its job. */
export function* readResults(fence: Fence, steps: readonly string[]): Work<StoredValue[] | null> {
  const found = yield* rows<StoredValue & { name: string }>(sql`
    select name, value as text, secrets from jobwarden.journal
    where job_id = ${fence.id} and kind = 'step' and name ${inTexts(steps)} and value is not null`);
  // Afterwards, so that the answer holds for all that was read.
  if (!(yield* checkFences([fence]))(fence)) return null;
  const byStep = new Map(found.map(({ name, ...value }) => [name, value]));
  return steps.map((step) => {
    const value = byStep.get(step);
    if (!value) throw new JobwardenError(`The result of step "${step}" was removed while job ${fence.id} was running.`);
    return value;
  });
}

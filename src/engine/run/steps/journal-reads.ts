import { groupBy } from "../../../base/collections.js";
import { inIds, sql } from "../../../db/sql.js";
import { rows, type Work } from "../../../db/work.js";
import type { Hooks } from "../../hooks.js";
import { withPresentState } from "../../settle/on-dead-queries.js";
import { readWaitsOfJobs } from "../../wait/states.js";
import type { JournalEntry } from "./journal.js";
import { trailOf } from "./path.js";

/** A journal entry or a reservation as it is selected. */
export type Row<T> = Omit<T, "atMostOnce" | "value"> & {
  atMostOnce: number;
  text: string | null;
  secrets: string | null;
};

export function fromRow<Read extends Row<unknown>>({ atMostOnce, text, secrets, ...rest }: Read) {
  return { ...rest, atMostOnce: atMostOnce === 1, value: text === null ? null : { text, secrets } };
}

/** What earlier attempts have left for each of these jobs. How its waits stand comes as entries of kind `wait`. */
export function* readJournals(jobIds: readonly string[], hooks: readonly Hooks[]): Work<JournalEntry[][]> {
  const found = yield* rows<Row<JournalEntry> & { id: string }>(sql`
    select cast(job_id as text) as id, kind, name, position, parent, at_most_once, value as text, secrets, trail
    from jobwarden.journal where job_id ${inIds(jobIds)}
      and kind in ('step', 'checkpoint', 'batch', 'tick', 'death', 'failure', 'needed', 'excused', 'made')`);
  for (const entry of found) if (entry.kind === "death" && entry.text) entry.text = yield* withPresentState(entry.text);
  const stored = groupBy(found, ({ id }) => id);

  const waits = found.filter(({ kind, trail }) => kind === "step" && trail?.includes('"wait":'));
  const joined = waits.filter((entry) => entry.text !== null && trailOf(entry).wait === "jobs");
  const states = yield* readWaitsOfJobs(
    [...new Set(waits.map(({ id }) => id))],
    joined.map(({ id, name }) => ({ id, step: name })),
  );

  const journals = jobIds.map((jobId): JournalEntry[] => [
    ...(stored.get(jobId) ?? []).map(({ id: _, ...entry }) => fromRow(entry)),
    ...(states.get(jobId) ?? []).map((state): JournalEntry => {
      const value = { text: JSON.stringify(state), secrets: null };
      return { kind: "wait", name: state.step, position: 0, atMostOnce: false, value };
    }),
  ]);
  for (const { onJournalRead } of hooks)
    if (onJournalRead) for (const journal of journals) yield* onJournalRead(journal);
  return journals;
}

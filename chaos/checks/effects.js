import { groupBy } from "./group-by.js";

/** A transaction's effect happens exactly once, and that of an `atMostOnce` step at most once. */
export function* checkEffects({ recorded, jobs, ledger }) {
  const byJob = (items) => groupBy(items, ({ job }) => job);
  const [charged, booked, rows] = [byJob(recorded("charged")), byJob(recorded("booked")), byJob(ledger ?? [])];
  for (const { id, name, state } of jobs) {
    if (name !== "steps") continue;
    const charges = charged.get(id)?.length ?? 0;
    const bookings = rows.get(id)?.length ?? 0;
    if (charges > 1) yield { text: `Job ${id} charged ${charges} times.` };
    if (charges === 0 && state === "succeeded")
      yield { text: `Job ${id} has succeeded without its charge.`, mayHeal: true };
    if (bookings > 1) yield { text: `Job ${id} booked ${bookings} times.` };
    if (ledger && bookings === 0 && (state === "succeeded" || booked.has(id))) {
      yield {
        text: `Job ${id} was told that its booking had committed, and there is none.`,
        mayHeal: state === "unfinished",
      };
    }
  }
}

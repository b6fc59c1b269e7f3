import { command } from "../../base/phrases.js";
import type { BatchCounts, BatchState, BatchView } from "../../features/batches/policy.js";
import { printFields, printTable } from "./table.js";
import type { Terminal, Tone } from "./terminal.js";
import { formatNumber, relativeTime } from "./text.js";

const tones: Partial<Record<BatchState, Tone>> = { finished: "green", incomplete: "red" };

export function printBatches(terminal: Terminal, batches: readonly BatchView[]): void {
  const count = (title: string, of: (batch: BatchView) => number) =>
    ({ title, cell: (batch: BatchView) => formatNumber(of(batch)), align: "right" }) as const;
  if (batches.length === 0) terminal.line("No batches found.");
  else {
    printTable(terminal, batches, [
      { title: "Batch", cell: ({ id }) => id, align: "right" },
      { title: "Job", cell: ({ name }) => name, shrinks: true },
      { title: "State", cell: ({ state }) => ({ text: state, tone: tones[state] }) },
      count("Items", ({ items }) => items.total),
      count("Succeeded", ({ items }) => items.succeeded),
      count("Failed", ({ items }) => items.failed),
      count("Waiting", ({ items }) => items.waiting),
      { title: "Created", cell: ({ createdAt }) => relativeTime(createdAt) },
    ]);
  }
}

export function printBatch(terminal: Terminal, batch: BatchView): void {
  const { id, name, state, chunks, endedAt, followUpId } = batch;
  const refs = Object.entries(batch.refs).map(([key, value]) => `${key}=${value}`);
  terminal.line(`Batch ${id} of "${name}" is `, { text: state, tone: tones[state] }, ".");
  printFields(terminal, {
    Reason: batch.reason,
    Chunks: describeCounts(chunks),
    Items: describeCounts(batch.items),
    Refs: refs.length > 0 ? refs.join(", ") : null,
    Created: relativeTime(batch.createdAt),
    Ended: endedAt && relativeTime(endedAt),
    "Follow-up": batch.followUpWaits
      ? "waits until each dead chunk has succeeded or been dismissed"
      : followUpId && `job ${followUpId}`,
  });
  if (chunks.waiting > 0) terminal.paragraph(`See what its chunks wait for with ${command("why", name)}.`);
  if (chunks.failed > 0) terminal.paragraph(`See the dead letters with ${command("dead", "list", "--name", name)}.`);
}

function describeCounts(counts: BatchCounts): string {
  const parts = (["succeeded", "failed", "waiting"] as const).map((part) => `${formatNumber(counts[part])} ${part}`);
  return `${formatNumber(counts.total)}: ${parts.join(", ")}`;
}

import type { NewJob } from "../job/new-job.js";

export type ReadColumn = (job: NewJob) => string | number | null;

/** The columns of `jobs` that a new job may leave null, in the order that both inserts take them. */
export const optionalColumns = {
  secrets: ["text", (job) => job.input.secrets],
  refs: ["text", (job) => job.refs && JSON.stringify(job.refs)],
  key: ["text", (job) => job.key],
  keep_key_ms: ["bigint", (job) => job.keepKeyMs],
  after_id: ["bigint", (job) => job.afterId],
  group_key: ["text", (job) => job.groupKey],
  batch_id: ["bigint", (job) => job.batch?.id ?? null],
  batch_items: ["bigint", (job) => job.batch?.items ?? null],
  trace: ["text", (job) => job.trace ?? null],
} satisfies Record<string, ["text" | "bigint", ReadColumn]>;

export const optionalReaders: readonly ReadColumn[] = Object.values(optionalColumns).map(([, read]) => read);

/** How many characters a job's input takes in a statement or in memory. */
export function sizeOf({ input }: NewJob): number {
  return input.text.length + (input.secrets?.length ?? 0);
}

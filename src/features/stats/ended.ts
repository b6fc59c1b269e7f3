import { showsStrain } from "../../admin/inspect/database-load-core.js";
import { groupBy } from "../../base/collections.js";
import type { ErrorClass } from "../../engine/job/job-error.js";
import { type Bucket, emptyJobBucket, type JobBucket } from "./buckets.js";
import { addCounts } from "./histogram.js";

/** How many jobs or attempts of one name and minute were alike in one respect. */
export interface EndedCount {
  name: string;
  at: number;
  measure: "state" | "duration" | "wait" | "toSuccess" | "failed" | "lost";
  /** With `state`, the number of retries. */
  bin: number;
  /** The job's state, or the error's class. */
  label: string | null;
  code: string | null;
  queue: string | null;
  total: number;
}

export function toJobBuckets(counts: readonly EndedCount[]): Bucket<"job">[] {
  return [...groupBy(counts, ({ name }) => name)].flatMap(([name, own]) => {
    const queue = own.find((count) => count.queue !== null)?.queue ?? "";
    return [...groupBy(own, ({ at }) => at)].map(([at, inMinute]) => {
      const body = emptyJobBucket(queue);
      for (const count of inMinute) add(body, count);
      return { kind: "job" as const, name, at, body };
    });
  });
}

function add(body: JobBucket, { measure, bin, label, code, total }: EndedCount): void {
  if (measure === "state") {
    body[label as "succeeded" | "dead" | "dismissed" | "cancelled"] += total;
    if (label === "succeeded" || label === "dead") addCounts(body.retries, { [bin]: total });
  } else if (measure === "failed") {
    body.failed += total;
    if (showsStrain({ code })) body.strained += total;
    addCounts(body.errors, { [(label ?? "other") as ErrorClass]: total });
  } else if (measure === "lost") {
    body.lost += total;
  } else {
    addCounts(body[measure], { [bin]: total });
  }
}

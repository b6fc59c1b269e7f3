import type { NewJob } from "../job/new-job.js";

export interface KeyHolder {
  id: string;
  name: string;
  key: string;
  /** `kept` is a succeeded job within its `keepKeyFor`. */
  stage: "unstarted" | "started" | "kept";
}

export interface KeyPlan {
  inserts: NewJob[];
  /** Stored jobs, by id, that take another's input and options. */
  replacements: Map<string, NewJob>;
  /** For each job asked for, the stored job or the insert that stands for it. */
  answers: ({ id: string } | { insert: number; created: boolean })[];
}

/** A name has no line break, so this cannot be ambiguous. */
export function keyOf(job: { name: string; key: string | null }): string {
  return `${job.name}\n${job.key}`;
}

/** Decides jobs in order, as if each had been enqueued on its own. `holders` are oldest first. */
export function planKeys(jobs: readonly NewJob[], holders: readonly KeyHolder[]): KeyPlan {
  const plan: KeyPlan = { inserts: [], replacements: new Map(), answers: [] };
  const newest = new Map<string, KeyHolder>();
  for (const holder of holders) {
    if (holder.stage !== "kept" || !newest.has(keyOf(holder))) newest.set(keyOf(holder), holder);
  }
  const inserted = new Map<string, number>();

  for (const job of jobs) {
    const key = job.key === null ? undefined : keyOf(job);
    const insert = key === undefined ? undefined : inserted.get(key);
    const holder = key === undefined ? undefined : newest.get(key);
    if (insert !== undefined) {
      if (job.replace) plan.inserts[insert] = { ...job, afterId: plan.inserts[insert]?.afterId ?? null };
      plan.answers.push({ insert, created: false });
    } else if (holder && (!job.replace || holder.stage === "unstarted")) {
      if (job.replace) plan.replacements.set(holder.id, job);
      plan.answers.push({ id: holder.id });
    } else {
      if (key !== undefined) inserted.set(key, plan.inserts.length);
      plan.answers.push({ insert: plan.inserts.length, created: true });
      plan.inserts.push(holder?.stage === "started" ? { ...job, afterId: holder.id } : job);
    }
  }
  return plan;
}

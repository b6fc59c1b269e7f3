import { command } from "./phrases.js";
import { describeDoubt, describeSpentStep, type RecordedStep } from "./rewind.js";
import { type KeyHolder, keyOf } from "./unique-keys.js";

interface Candidate {
  id: string;
  name: string;
  key: string | null;
}

/** Why a dead letter cannot be requeued now. */
export interface Obstacle {
  id: string;
  reason: "key-taken" | "step-in-doubt" | "step-done";
  message: string;
}

interface RequeueFacts {
  holders: readonly KeyHolder[];
  /** By job id. */
  stepsInDoubt: ReadonlyMap<string, string>;
  /** The finished `atMostOnce` steps that the jobs are asked to start from, by job id. */
  spentSteps: ReadonlyMap<string, RecordedStep>;
  /** The jobs that earlier batches of the same call have requeued, by `keyOf`. They count even if they have ended. */
  keysUsed: ReadonlyMap<string, string>;
}

export interface RequeuePlan {
  ids: string[];
  skipped: Obstacle[];
  keysUsed: Map<string, string>;
}

/** Of several dead letters with one key, the first is requeued. */
export function planRequeue(letters: readonly Candidate[], facts: RequeueFacts): RequeuePlan {
  const plan: RequeuePlan = { ids: [], skipped: [], keysUsed: new Map() };
  const holders = new Map(facts.holders.map((holder) => [keyOf(holder), holder]));
  for (const letter of letters) {
    const { id } = letter;
    const key = letter.key === null ? undefined : keyOf(letter);
    const step = facts.stepsInDoubt.get(id);
    const spent = facts.spentSteps.get(id);
    const twin = key && (plan.keysUsed.get(key) ?? facts.keysUsed.get(key));
    const holder = key && holders.get(key);
    if (step !== undefined) {
      plan.skipped.push({ id, reason: "step-in-doubt", message: describeDoubt(id, step) });
    } else if (spent) {
      plan.skipped.push({ id, reason: "step-done", message: describeSpentStep(spent) });
    } else if (twin) {
      plan.skipped.push(keyTaken(id, twin, "which is requeued in its place"));
    } else if (holder) {
      const state = holder.stage === "kept" ? "which succeeded and still keeps the key" : "which has not finished";
      plan.skipped.push(keyTaken(id, holder.id, state));
    } else {
      plan.ids.push(id);
      if (key) plan.keysUsed.set(key, id);
    }
  }
  return plan;
}

function keyTaken(id: string, holder: string, state: string): Obstacle {
  const message =
    `Job ${id} has the same key as job ${holder}, ${state}. If that job does its work, dismiss it with ` +
    `${command("dead", "dismiss", id)}; otherwise requeue it once the key is free.`;
  return { id, reason: "key-taken", message };
}

/** Takes from each job name in turn, so that one kind of job does not vouch for another. */
export function pickCanaries<Job extends { name: string }>(jobs: readonly Job[], count: number): Job[] {
  const seen = new Map<string, number>();
  const inTurns = jobs.map((job) => {
    const turn = seen.get(job.name) ?? 0;
    seen.set(job.name, turn + 1);
    return { job, turn };
  });
  return inTurns
    .sort((a, b) => a.turn - b.turn)
    .slice(0, count)
    .map(({ job }) => job);
}

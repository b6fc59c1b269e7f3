import type { WaitKind } from "../../wait/wait.js";
import type { Contact } from "../calls/handler-calls.js";
import { digest, type JournalEntry } from "./journal.js";

/** What the journal keeps about the way to a step. A stored format. */
export interface StepTrail {
  /** Identifies the code that called it. */
  code?: string;
  /** The same for the rounds of one loop. */
  loop?: string;
  /** The step whose failure the handler was dealing with when this one started. */
  after?: string;
  /** A step that was still running when this one started, as after a race with a timer. */
  beside?: string;
  /** Its place among the job's steps, in the order in which they ended. */
  order?: number;
  /** What kind of value its result was, if that could not be stored. */
  lost?: LostResult;
  /** Stands for a `onceKey` that a step of another name had used, about which a person has been asked. */
  takenKey?: string;
  /** Set for a step that is a wait. */
  wait?: WaitKind;
  /** Of a wait: the last `order` when it began. */
  begun?: number;
  /** Of a `callMany`: stands for its inputs. */
  inputs?: string | undefined;
  /** Of a wait that is over: its time had come, or its children had ended. */
  dataless?: true;
  /** Of a wait that is over: the handler has had its event, unchanged by any schema. */
  givenAsIs?: true;
  /** Its code has returned `ctx.snooze()`, and so has run to its end though the step is not finished. */
  snoozed?: true;
  met?: Met;
  /** Of a failure: it is replayed after a requeue too, since a later step ended the attempt. */
  lasting?: boolean;
}

/**
 * The trouble that a step has met without throwing. It stays on the step's record, since a replay does not meet it again,
 * and the job's success would pass for a clean one. A stored format.
 */
export interface Met {
  contacts: Contact[];
  logged?: { message: string; step: string | null } | undefined;
}

/** `other` is what no placeholder can stand in for, such as a text or bytes. */
export type LostResult = "object" | "array" | "other";

/** A finished step that this attempt should have reached by now. */
interface Bypassed {
  step: string;
  /** The step that it followed on the earlier attempt. Null when the reason is a change of the code. */
  leader: string | null;
}

/** A step with what tells the rounds of one loop: they share their function and the first word of their names. */
export interface LoopMember {
  name: string;
  loop: string;
}

/** A replay looks at each trail many times. */
const trails = new WeakMap<object, StepTrail>();

export function trailOf(entry: Pick<JournalEntry, "trail"> | undefined): Readonly<StepTrail> {
  if (!entry?.trail) return {};
  const trail = trails.get(entry) ?? (JSON.parse(entry.trail) as StepTrail);
  trails.set(entry, trail);
  return trail;
}

/** The path that earlier attempts took, and how far this attempt has followed it. */
export class RecordedPath {
  readonly steps = new Map<string, JournalEntry>();
  /** Finished steps that a handler on the same path will ask for. Those inside a finished step are not among them. */
  readonly #unreached = new Set<string>();
  readonly #followers = { after: new Map<string, string[]>(), beside: new Map<string, string[]>() };
  readonly #bypassed = new Map<string, Bypassed>();
  readonly #followed = new Set<string>();

  /** `hasChanged` says whether the code that is running differs from that of a trail. */
  constructor(journal: readonly JournalEntry[], hasChanged: (code: string) => boolean) {
    for (const entry of journal) if (entry.kind === "step") this.steps.set(entry.name, entry);
    const excused = new Set(journal.filter((entry) => entry.kind === "excused").map((entry) => entry.name));
    const resumed = resumedLoops(journal);
    for (const entry of this.steps.values()) {
      const { name: step } = entry;
      const trail = trailOf(entry);
      for (const relation of ["after", "beside"] as const) {
        const leader = trail[relation];
        if (leader === undefined) continue;
        const followers = this.#followers[relation];
        if (!followers.get(leader)?.push(step)) followers.set(leader, [step]);
      }
      // A call has had its effect as soon as it has started.
      const done = entry.value !== null || trail.wait === "jobs";
      if (!done || excused.has(step) || this.#isInsideFinished(entry)) continue;
      this.#unreached.add(step);
      // Format 1 kept no trail. Its guarded steps get the benefit of the doubt.
      const changed = trail.code === undefined ? entry.atMostOnce : hasChanged(trail.code);
      if (changed && !resumed.has(trail.loop)) this.#bypassed.set(step, { step, leader: null });
    }
  }

  /** The handler has asked for this step. */
  reach(step: string): void {
    this.#unreached.delete(step);
    this.#bypassed.delete(step);
  }

  /** The step has given the handler its outcome, so the steps that followed it in this way are due. */
  expectFollowers(leader: string, relation: "after" | "beside"): void {
    const due = [...(this.#followers[relation].get(leader) ?? [])];
    for (const step of due) {
      if (this.#followed.has(step)) continue;
      this.#followed.add(step);
      if (this.#unreached.has(step)) this.#bypassed.set(step, { step, leader });
      for (const next of this.#followers.after.get(step) ?? []) due.push(next);
    }
  }

  bypassed(): Bypassed[] {
    return [...this.#bypassed.values()];
  }

  #isInsideFinished(entry: JournalEntry): boolean {
    const seen = new Set<JournalEntry>();
    for (let outer = this.#parentOf(entry); outer && !seen.has(outer); outer = this.#parentOf(outer)) {
      if (outer.value) return true;
      seen.add(outer);
    }
    return false;
  }

  #parentOf({ parent }: JournalEntry): JournalEntry | undefined {
    return parent ? this.steps.get(parent) : undefined;
  }
}

/**
 * The waits at which the job was last suspended, unless it has finished something since they began. A sleep gives nothing,
 * so a checkpoint may leave it behind.
 */
export function waitsLeftAt(journal: readonly JournalEntry[]): JournalEntry[] {
  const lastOrder = lastOrderOf(journal);
  const hasCheckpoint = journal.some(({ kind }) => kind === "checkpoint");
  const excused = new Set(journal.flatMap(({ kind, name }) => (kind === "excused" ? name : [])));
  return journal.filter(isOpenWait).filter((entry) => {
    const { begun = -1, wait } = trailOf(entry);
    return begun >= lastOrder && !excused.has(entry.name) && !(hasCheckpoint && wait === "sleep");
  });
}

export function isOpenWait(entry: JournalEntry | undefined): boolean {
  return entry?.kind === "step" && entry.value === null && trailOf(entry).wait !== undefined;
}

export function lastOrderOf(journal: readonly JournalEntry[]): number {
  return journal.reduce((last, entry) => Math.max(last, trailOf(entry).order ?? 0), 0);
}

export function describeSkippedWait(left: string, next: string): string {
  return (
    `The job was waiting at "${left}", and would now begin "${next}" without coming back to it. ` +
    "Keep a wait's name the same at each resume, read a loop's list in a step, and save a checkpoint only after the wait."
  );
}

/** A job with a checkpoint skips the finished rounds of its loops on purpose. */
function resumedLoops(journal: readonly JournalEntry[]): Set<string | undefined> {
  const [seen, loops] = [new Set<string>(), new Set<string>()];
  if (!journal.some((entry) => entry.kind === "checkpoint")) return loops;
  for (const { loop } of journal.map(trailOf)) {
    if (loop !== undefined) (seen.has(loop) ? loops : seen).add(loop);
  }
  return loops;
}

const loops = new Map<string, string>();
const MOST_LOOPS = 1_000;

/** The rounds of a loop share one digest. */
export function loopOf(name: string, functionText: string): string {
  const text = `${/^\p{L}*/u.exec(name)?.[0]} ${functionText}`;
  const loop = loops.get(text) ?? digest(text, 8);
  // A name may begin with a customer's.
  if (loops.size >= MOST_LOOPS) loops.clear();
  loops.set(text, loop);
  return loop;
}

/** The failures that the handler may still be dealing with in this attempt. */
export class OpenFailures {
  readonly #firstMet = new Map<string, number>();
  #open: LoopMember[] = [];

  add(step: LoopMember): void {
    this.#open.push(step);
  }

  /** Returns the failure that this step follows. Once a loop has come round to its next item, the failure is behind it. */
  start({ loop }: LoopMember): string | undefined {
    const met = this.#firstMet.get(loop) ?? this.#firstMet.size;
    this.#firstMet.set(loop, met);
    this.#open = this.#open.filter((failed) => (this.#firstMet.get(failed.loop) ?? 0) < met);
    return this.#open.at(-1)?.name;
  }
}

/** Why a job stops before the new step `next`, or with null at its end. */
export function describeBypass({ step, leader }: Bypassed, next: string | null): string {
  if (leader === null) {
    return (
      `The code has changed since "${step}" finished, and "${next}" would start before that step is reached. ` +
      `If it is the same step, give it formerly: ${JSON.stringify(step)} and mark it done. If it is new, let it run.`
    );
  }
  if (next === leader) {
    return `An earlier attempt did "${step}" after "${leader}" had failed. Check that "${leader}" may still run.`;
  }
  const stop = next === null ? "Check that the two can stand together." : `"${next}" has not started.`;
  return (
    `An earlier attempt did "${step}" because "${leader}" had failed or not yet answered. ` +
    `This attempt took another path after "${leader}". ${stop}`
  );
}

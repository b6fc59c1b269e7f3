import { messageOf } from "./errors.js";
import { Gate } from "./gate.js";
import type { Logger } from "./logger.js";
import { scrubAndCut } from "./secrets/scrub.js";

const MAX_ERROR_CHARS = 500;
/** A table full of bad rows is one problem, and a few of them say what it is. */
const MAX_LEFT_OUT = 20;

/** A background task that keeps failing, or a part of one that it leaves out. */
export interface TaskFault {
  /** Finishes the sentence "Could not …". */
  task: string;
  failingMs: number;
  /** Null if it has never succeeded in this process. */
  sinceSuccessMs: number | null;
  error: unknown;
  /** No stored alert can be counted on while it fails. */
  vital: boolean;
}

export interface HealthLimits {
  /** A task that has failed at every try for this long keeps failing. */
  failingAfterMs: number;
  /** So does one whose round has not ended after this long. */
  hungAfterMs: number;
  /** A part that has not been left out again for this long counts as mended. */
  lapseMs: number;
}

/** `lease` is vital, and also shows whether the database answers at all. */
export type TaskKind = "ordinary" | "vital" | "lease";

/** Times are of `performance.now()`. */
interface TaskRecord {
  kind: TaskKind;
  succeededAt: number | null;
  runningSince: number | null;
  failure: { firstAt: number; lastAt: number; error: unknown } | null;
}

/** What the background tasks of one process last did. A task is healthy only by having succeeded. */
export class Health {
  /** Every loop that reports here waits at it between its rounds. */
  readonly gate = new Gate();
  readonly #tasks = new Map<string, TaskRecord>();
  readonly #leftOut = new Map<string, NonNullable<TaskRecord["failure"]>>();
  readonly #listeners: (() => void)[] = [];
  /** Everything fails in an outage, which has an alert of its own. So a task's failures count from the outage's end. */
  #databaseBackAt = Number.NEGATIVE_INFINITY;
  #lastNames = "";

  constructor(
    private readonly limits: HealthLimits,
    private readonly logger: Logger,
  ) {}

  /** Some task is in the middle of a round. */
  get working(): boolean {
    return [...this.#tasks.values()].some(({ runningSince }) => runningSince !== null);
  }

  /** `listener` is called when a task begins or ceases to be among the `faults`. */
  onChange(listener: () => void): void {
    this.#listeners.push(listener);
  }

  /** Runs one round of a task, and notes how it went. */
  async watch<T>(task: string, round: () => Promise<T>, kind: TaskKind = "ordinary"): Promise<T> {
    const record = this.#tasks.get(task) ?? { kind, succeededAt: null, runningSince: null, failure: null };
    this.#tasks.set(task, record);
    record.runningSince = performance.now();
    let changed = record.failure !== null;
    try {
      const result = await round();
      record.succeededAt = performance.now();
      record.failure = null;
      return result;
    } catch (error) {
      const now = performance.now();
      record.failure = { firstAt: record.failure?.firstAt ?? now, lastAt: now, error };
      if (kind === "lease") this.#databaseBackAt = now;
      changed = true;
      throw error;
    } finally {
      record.runningSince = null;
      if (changed) this.#tell();
    }
  }

  /** Some work has gone on without this part of it. */
  leftOut(part: string, error: unknown): void {
    const now = performance.now();
    this.#dropLapsed(now);
    const before = this.#leftOut.get(part);
    if (!before && this.#leftOut.size >= MAX_LEFT_OUT) return;
    this.#leftOut.set(part, { firstAt: before?.firstAt ?? now, lastAt: now, error });
    if (before) return;
    this.logger.error({}, `Could not ${part}; the rest goes on, and it is tried again. ${describeFault(error)}`);
    this.#tell();
  }

  mended(part: string): void {
    if (!this.#leftOut.delete(part)) return;
    this.logger.info({}, `Able to ${part} again.`);
    this.#tell();
  }

  /** With `atOnce`, one failed try is enough, as in a process that is about to end. */
  faults({ atOnce = false } = {}): TaskFault[] {
    const now = performance.now();
    const { failingAfterMs, hungAfterMs } = this.limits;
    this.#dropLapsed(now);
    const faults: TaskFault[] = [];
    for (const [task, { kind, succeededAt, runningSince, failure }] of this.#tasks) {
      const known = { task, sinceSuccessMs: succeededAt && now - succeededAt, vital: kind !== "ordinary" };
      const countFrom = kind === "lease" ? Number.NEGATIVE_INFINITY : this.#databaseBackAt;
      if (failure && (atOnce || failure.lastAt - Math.max(failure.firstAt, countFrom) >= failingAfterMs)) {
        faults.push({ ...known, failingMs: now - failure.firstAt, error: failure.error });
      } else if (runningSince !== null && now - Math.max(runningSince, countFrom) >= hungAfterMs) {
        faults.push({ ...known, failingMs: now - runningSince, error: new Error("It has begun, and does not end.") });
      }
    }
    for (const [task, { firstAt, error }] of this.#leftOut) {
      faults.push({ task, failingMs: now - firstAt, sinceSuccessMs: null, error, vital: false });
    }
    return faults;
  }

  #dropLapsed(now: number): void {
    for (const [part, { lastAt }] of this.#leftOut) if (now - lastAt > this.limits.lapseMs) this.#leftOut.delete(part);
  }

  #tell(): void {
    const names = String(this.faults().map(({ task }) => task));
    if (names === this.#lastNames) return;
    this.#lastNames = names;
    for (const listener of this.#listeners) listener();
  }
}

export function describeFault(error: unknown): string {
  return scrubAndCut(messageOf(error), MAX_ERROR_CHARS);
}

import { QueueFullError, UsageError } from "../../../base/errors.js";
import type { StoredValue } from "../../../base/values/stored-value.js";
import type { BatchOrder, StoredBatch } from "../../../features/batches/policy.js";
import type { QueueAdmission } from "../../enqueue/backpressure/options.js";
import type { JobPolicy } from "../../job/job-policy.js";
import type { Enqueued } from "../../job/new-job.js";
import { type StepStart, Stop, type WorkerLink } from "../link.js";
import type { FollowUp, FollowUpHistory } from "../steps/follow-up-queries.js";
import type { JournalEntry, Position, StepRecord } from "../steps/journal.js";
import type { Guard } from "./guard.js";
import type { Request, ToChild, ToWorker } from "./protocol.js";

const MOVE_EVERY_MS = 20;

/** Shared by all attempts of a child, so that a late answer cannot be taken for another's. */
let lastCall = 0;

interface ChildServices {
  send(news: ToWorker): void;
  guard: Guard;
  graceMs: number;
}

/** The handler's end of the link, in a child: it passes each call on to the worker. */
export class ChildLink implements WorkerLink {
  readonly stop = new Stop();
  /** Once set, the worker would take a message for the next attempt's. */
  over = false;
  step: string | null = null;
  readonly #services: ChildServices;
  readonly #waiting = new Map<number, { resolve(value: unknown): void; reject(error: unknown): void }>();
  #unsent: Parameters<WorkerLink["moved"]> | undefined;
  #sentAt = Number.NEGATIVE_INFINITY;
  #timer: NodeJS.Timeout | undefined;

  constructor(services: ChildServices) {
    this.#services = services;
  }

  /** Paced by the clock, because no timer fires in a tight loop. The timer sends only what is left at the end. */
  moved(position: Position | null, checkpoint: StoredValue | null): void {
    if (this.over) return;
    this.#unsent = [position ?? this.#unsent?.[0] ?? null, checkpoint ?? this.#unsent?.[1] ?? null];
    if (performance.now() - this.#sentAt >= MOVE_EVERY_MS) this.flush();
    else this.#timer ??= setTimeout(() => this.flush(), MOVE_EVERY_MS);
  }

  noteKeyed(keyed: boolean): void {
    if (!this.over) this.#services.send({ kind: "keyed", keyed });
  }

  startStep(step: StepRecord, position: Position, notes: readonly JournalEntry[]): Promise<StepStart> {
    this.step = position.step;
    return this.#ask({ method: "startStep", args: [step, position, notes] });
  }

  endStep(step: StepRecord, position: Position, value: StoredValue | null): Promise<void> {
    this.step = position.step;
    return this.#ask({ method: "endStep", args: [step, position, value] });
  }

  note(entries: readonly JournalEntry[]): Promise<void> {
    return this.#ask({ method: "note", args: [entries] });
  }

  keepInput(input: StoredValue): Promise<void> {
    return this.#ask({ method: "keepInput", args: [input] });
  }

  publishedPolicy(name: string): Promise<JobPolicy | null> {
    return this.#ask({ method: "publishedPolicy", args: [name] });
  }

  strayed(...args: Parameters<WorkerLink["strayed"]>): void {
    this.#services.send({ kind: "strayed", args });
  }

  earlierFollowUps(): Promise<FollowUpHistory> {
    return this.#ask({ method: "earlierFollowUps", args: [] });
  }

  enqueue(followUps: readonly FollowUp[]): Promise<Enqueued[]> {
    return this.#ask({ method: "enqueue", args: [followUps] });
  }

  fillBatch(order: BatchOrder): Promise<StoredBatch> {
    return this.#ask({ method: "fillBatch", args: [order] });
  }

  publishedAdmission(queue: string): Promise<QueueAdmission | null> {
    return this.#ask({ method: "publishedAdmission", args: [queue] });
  }

  throttle(...args: Parameters<WorkerLink["throttle"]>): Promise<void> {
    return this.#ask({ method: "throttle", args });
  }

  log(...args: Parameters<WorkerLink["log"]>): void {
    const [level, fields, message] = args;
    this.#services.send(this.over ? { kind: "line", level, fields, message } : { kind: "log", args });
  }

  guardStep(step: string, timeoutMs: number): () => void {
    const { guard, graceMs } = this.#services;
    return guard.killAfter(timeoutMs + graceMs, { kind: "timeout", step, ms: timeoutMs });
  }

  flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (!this.#unsent) return;
    this.#services.send({ kind: "moved", args: this.#unsent });
    this.#unsent = undefined;
    this.#sentAt = performance.now();
  }

  hear(order: Exclude<ToChild, { kind: "set-up" | "run" }>): void {
    if (order.kind === "stop") {
      this.stop.abort(new DOMException(order.reason.message, order.reason.name));
      return;
    }
    const waiting = this.#waiting.get(order.call);
    this.#waiting.delete(order.call);
    if (order.kind === "answer") waiting?.resolve(order.value);
    else if (order.error?.full) waiting?.reject(new QueueFullError(order.error.message, order.error.full));
    // The rules that classify an error know ours by name.
    else waiting?.reject(order.error ? Object.assign(new Error(order.error.message), order.error) : this.stop.reason);
  }

  async #ask<Answer>(request: Request): Promise<Answer> {
    if (this.over) throw new UsageError("The attempt has ended. Await each call on ctx before the handler returns.");
    const call = ++lastCall;
    this.flush();
    this.#services.send({ kind: "request", call, request });
    return (await new Promise((resolve, reject) => this.#waiting.set(call, { resolve, reject }))) as Answer;
  }
}

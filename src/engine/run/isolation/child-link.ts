import { QueueFullError } from "../../../base/errors.js";
import type { StoredValue } from "../../../base/values/stored-value.js";
import { attemptEnded, Stop, type WorkerLink } from "../link.js";
import type { Position } from "../steps/journal.js";
import type { Guard } from "./guard.js";
import type { ToChild, ToWorker } from "./protocol.js";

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

  async ask(name: string, args: readonly unknown[]): Promise<unknown> {
    if (name === "startStep" || name === "endStep") this.step = (args[1] as Position).step;
    if (this.over) throw attemptEnded();
    const call = ++lastCall;
    this.flush();
    this.#services.send({ kind: "request", call, name, args, step: this.step });
    return await new Promise((resolve, reject) => this.#waiting.set(call, { resolve, reject }));
  }

  strayed(...args: Parameters<WorkerLink["strayed"]>): void {
    this.#services.send({ kind: "strayed", args });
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
}

import { holds } from "../../db/work.js";
import type { Store } from "../../engine/store.js";
import type { Task } from "../../engine/task.js";
import type { AllSettings } from "../settings.js";
import { anySleeperNeeded } from "./queries.js";
import { WakeCall } from "./wake-call.js";
import { answerWake, type Wakeable } from "./wake-route.js";

/** Any of them can give a worker something to do: a requeue, a resume and a monitor's ping as much as an enqueue. */
const writes = new Set<unknown>([
  "write",
  "enqueue",
  "enqueueIn",
  "emitIn",
  "writeEvent",
  "writeJobs",
  "writeManyJobs",
] satisfies (keyof Store)[]);

/** How a warden wakes workers: its own directly, and others by `wakeUrl`. */
export class Wakes {
  /** Its own workers and watchdogs. */
  readonly running = new Set<Wakeable>();
  readonly #calls: WakeCall[];

  constructor(
    private readonly store: Store,
    private readonly settings: AllSettings,
  ) {
    this.#calls = settings.wakeUrl.map((url) => new WakeCall(url, store, settings.logger));
  }

  get inUse(): boolean {
    return this.settings.idle !== null || this.#calls.length > 0;
  }

  /** The store for the calls that users make, each write of which wakes the workers. */
  wakingStore(): Store {
    if (!this.inUse) return this.store;
    // A proxy, since a reload in development replaces the store's members.
    return new Proxy(this.store, {
      get: (store, name) => {
        const member = Reflect.get(store, name);
        if (!writes.has(name)) return member;
        return (...args: unknown[]) =>
          (Reflect.apply(member, store, args) as Promise<unknown>).then(async (result) => {
            for (const { wake } of this.running) wake();
            await this.#wakeOthers();
            return result;
          });
      },
    });
  }

  /** For the work that no call has announced: what a handler, a retry or SQL has made due for a worker that sleeps. */
  tasks(lease: { readonly id: string }): Task[] {
    if (this.#calls.length === 0) return [];
    const runOnce = async () => {
      if (await this.store.read(() => holds(anySleeperNeeded(lease.id)))) await this.#wakeOthers();
      return Number.POSITIVE_INFINITY;
    };
    return [{ stage: "feed", name: "wake the workers that sleep", precondition: anySleeperNeeded(), runOnce }];
  }

  /** It does not reject. */
  #wakeOthers(): Promise<unknown> {
    return Promise.all(this.#calls.map((call) => call.wake()));
  }

  answer(request: Request): Response {
    return answerWake(request, [...this.running], this.settings.idle?.sleepAfterMs);
  }

  async close(): Promise<void> {
    await Promise.all(this.#calls.map((call) => call.close()));
  }
}

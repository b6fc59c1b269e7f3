import { messageOf, UsageError } from "../../../base/errors.js";
import { urlOf } from "../../../db/target.js";
import { totalSlots } from "../../claim/slots.js";
import type { JobPolicy } from "../../job/job-policy.js";
import type { Settings } from "../../settings.js";
import { ownFailure } from "../../settle/ending.js";
import type { HandlerEnd, Runner } from "../link.js";
import { abortGraceMs } from "../overdue.js";
import type { WorkerPlan } from "../worker-options.js";
import { type Child, startChild } from "./child.js";
import type { ChildSetUp } from "./protocol.js";

const IDLE_MS = 60_000;

/** A worker's child processes. Each runs one attempt at a time, and is kept for the next while work keeps coming. */
export class ChildPool {
  readonly #settings: Settings;
  readonly #isolated: JobPolicy[];
  readonly #setUp: Omit<ChildSetUp, "maxMemoryBytes">;
  readonly #slots: number;
  readonly #all = new Set<Child>();
  /** Longest idle first, each with the timer that retires it. */
  readonly #idle = new Map<Child, NodeJS.Timeout>();

  constructor(settings: Settings, plan: WorkerPlan & { configFile: string }) {
    const { target, environment, keyring, workerTimeoutMs } = settings;
    this.#settings = settings;
    this.#isolated = [...plan.policies.values()].filter((policy) => policy.isolation !== null);
    this.#slots = totalSlots(plan.slots);
    this.#setUp = {
      configFile: plan.configFile,
      database: urlOf(target),
      schema: target.schema,
      environment,
      expected: { location: target.location, canSeal: keyring.canSeal, jobs: this.#isolated.map(({ name }) => name) },
      graceMs: abortGraceMs(workerTimeoutMs),
    };
  }

  /** Starts the child with the least room, so that a config which it cannot use stops the worker and fails no job. */
  async warmUp(): Promise<void> {
    const caps = this.#isolated.flatMap((policy) => policy.maxMemoryBytes ?? []);
    this.#release(await this.#start(caps.length > 0 ? Math.min(...caps) : null));
  }

  runnerFor(policy: JobPolicy): Runner {
    return (task, link, stop) => {
      let busy: Child | undefined;
      const runIn = async (child: Child): Promise<HandlerEnd> => {
        busy = child;
        const end: HandlerEnd = stop.reason ? { outcome: "unstarted" } : await child.run(policy, task, link, stop);
        busy = undefined;
        this.#release(child);
        return end;
      };
      return { ended: this.#take(policy.maxMemoryBytes).then(runIn, startFailure), kill: () => busy?.kill() };
    };
  }

  /** Resolves once every child is gone. */
  async close(): Promise<void> {
    for (const child of this.#all) this.#retire(child);
    await Promise.all([...this.#all].map((child) => child.gone));
  }

  async #take(maxMemoryBytes: number | null): Promise<Child> {
    const idle = [...this.#idle.keys()];
    // The one used last, so that the others can time out.
    const child = idle.findLast((each) => each.isUsable() && each.maxMemoryBytes === maxMemoryBytes);
    if (child) {
      this.#wake(child);
      return child;
    }
    if (idle[0] && this.#all.size >= this.#slots) this.#retire(idle[0]);
    return this.#start(maxMemoryBytes);
  }

  async #start(maxMemoryBytes: number | null): Promise<Child> {
    const child = startChild({ ...this.#setUp, maxMemoryBytes }, this.#settings.logger);
    this.#all.add(child);
    void child.gone.then(() => {
      this.#wake(child);
      this.#all.delete(child);
    });
    const fault = await child.started;
    if (fault !== null) throw new UsageError(`The process for an isolated job did not start. ${fault}`);
    return child;
  }

  #release(child: Child): void {
    if (child.isUsable()) this.#idle.set(child, setTimeout(() => this.#retire(child), IDLE_MS).unref());
  }

  #wake(child: Child): void {
    clearTimeout(this.#idle.get(child));
    this.#idle.delete(child);
  }

  #retire(child: Child): void {
    this.#wake(child);
    child.retire();
  }
}

/** It worked when the worker started, so a later try may too. */
function startFailure(error: unknown): HandlerEnd {
  const failure = ownFailure("ProcessNotStarted", messageOf(error), "other", null);
  return { outcome: "failed", failure: { ...failure, effectUnknown: false } };
}

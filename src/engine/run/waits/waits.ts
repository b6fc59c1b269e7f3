import { clearTimeout, setImmediate, setTimeout } from "node:timers";
import { UsageError } from "../../../base/errors.js";
import { bytesOf, type StoredValue } from "../../../base/values/stored-value.js";
import { type ChildEnd, MAX_AWAITED_BYTES, type WaitKind, type WaitOrder, type WaitState } from "../../wait/wait.js";
import type { RunningHandler, WaitHistory } from "../running-handler.js";
import { type JournalEntry, noteOn } from "../steps/journal.js";
import { trailOf } from "../steps/path.js";
import { recordOf, type Step } from "../steps/step.js";
import type { Steps } from "../steps/steps.js";
import { reasonForNoResult } from "../steps/stored-result.js";
import { replayEvent, takeEvent } from "./event-data.js";
import { tooLarge, WaitFailure } from "./outcomes.js";
import { OwnWork, type OwnWorkKind } from "./own-work.js";
import { WaitPromise } from "./wait-promise.js";

/** How long a handler that may have left all its waits behind can be silent outside steps, before it counts as waiting. */
const PATIENCE_MS: Record<OwnWorkKind, number> = { none: 0, awaited: 1_000, started: 20_000 };
const CALL_LOOK_MS = 50;

/** What the journal has of a wait that gave no data. */
const NO_DATA: StoredValue = { text: '{"result":null}', secrets: null };

/** Data, or else the time has come or the children have ended. */
type Outcome = { data: unknown } | { children: readonly ChildEnd[] };

/** One call of `ctx.sleep`, `ctx.waitFor`, `ctx.call` or `ctx.callMany`. */
export interface WaitPlan {
  kind: WaitKind;
  formerly: string[];
  /** Stands for inputs whose results the handler tells apart by their order. */
  inputs?: string;
  open(send: (order: WaitOrder) => Promise<WaitState>): Promise<WaitState>;
  /** What its schema makes of an event's data. */
  parse?: ((step: string, data: unknown) => Promise<unknown>) | undefined;
  /** What the handler gets. */
  give(outcome: Outcome, step: string): unknown;
}

interface Wait {
  name: string;
  /**
   * `awaited` since the handler last got anything. `passed` if it has got something since, so that this may be the loser of a
   * race as well as the rest of a `Promise.all`.
   */
  interest: "none" | "awaited" | "passed";
  /** The count of the handler's own work when it last began to await this. */
  awaitedAt: number;
  failure?: unknown;
  reject(reason: unknown): void;
}

/**
 * The waits of one attempt. A wait that is not over gives a promise that never settles, and the attempt ends as suspended
 * once nothing else of the handler's is under way. So no `catch` can swallow a suspension.
 */
export class Waits implements WaitHistory {
  readonly #handler: RunningHandler;
  readonly #steps: Steps;
  readonly #states: ReadonlyMap<string, WaitState>;
  /** The journal's entries of kind `made`. */
  readonly #made: ReadonlyMap<string, StoredValue>;
  readonly #all: Wait[] = [];
  readonly #awaited = new Set<Wait>();
  /** Those that are on record and not over. */
  readonly #open = new Set<Wait>();
  /** Waits on their way to or from the database. */
  readonly #underWay = new Set<Promise<unknown>>();
  readonly #ownWork: OwnWork;
  #patience: NodeJS.Timeout | undefined;
  /** Of the events that the job has taken, in this attempt and before, and of what schemas have made of them. */
  #eventBytes: number;
  #looking = false;
  #closed = false;
  /** Those that the handler had asked for when it ended. */
  #asked: readonly Wait[] | undefined;

  constructor(handler: RunningHandler, steps: Steps) {
    this.#handler = handler;
    this.#steps = steps;
    const entries = handler.task.journal.filter(({ kind }) => kind === "wait");
    this.#states = new Map(entries.map(({ name, value }) => [name, JSON.parse(value?.text ?? "") as WaitState]));
    this.#made = new Map(
      handler.task.journal.flatMap(({ kind, name, value }) => (kind === "made" && value ? [[name, value]] : [])),
    );
    const taken = handler.task.journal.filter((entry) => entry.kind === "step" && trailOf(entry).wait === "event");
    this.#eventBytes = taken.reduce((sum, { value }) => sum + bytesOf(value), 0);
    this.#ownWork = new OwnWork(handler, () => this.#lookSoon());
    handler.trackedCalls().onEnd = () => this.#gaveSomething();
    const { signal } = handler.stop;
    signal.addEventListener("abort", () => {
      this.#end();
      for (const wait of this.#open) wait.reject(signal.reason);
    });
  }

  /** `callee` is the function that the handler has called. */
  start(name: unknown, callee: (...args: never[]) => unknown, makePlan: () => WaitPlan): Promise<unknown> {
    let [resolve, reject] = [(_value: unknown) => {}, (_reason: unknown) => {}];
    const promise = new WaitPromise((...settlers) => {
      [resolve, reject] = settlers;
    });
    // One that nobody awaits fails the attempt at its end, with a message of its own.
    promise.then(undefined, () => {});
    const wait: Wait = { name: String(name), interest: "none", awaitedAt: 0, reject };
    this.#all.push(wait);
    let given = false;
    promise.onAwait = () => {
      wait.interest = "awaited";
      wait.awaitedAt = this.#ownWork.count;
      if (!given) this.#awaited.add(wait);
      this.#failIfNeeded(wait);
      this.#lookSoon();
    };
    const giving = async () => {
      const plan = makePlan();
      const step = this.#steps.declareWait(name, plan, callee);
      wait.name = step.name;
      const outcome = await this.#outcomeOf(step, plan, wait);
      if (outcome === null) return;
      const value = await plan.give(outcome, step.name);
      given = true;
      this.#awaited.delete(wait);
      this.#gaveSomething();
      resolve(value);
    };
    this.#track(giving().catch((thrown: unknown) => this.#giveFailure(wait, thrown)));
    return promise;
  }

  /** For a handler that has ended by itself. Resolves once all that its waits have given is on record. */
  async close(): Promise<void> {
    this.#asked ??= [...this.#all];
    // A handler that ends over a wait's failure has stirred too.
    this.#ownWork.onMade?.();
    this.#end();
    while (this.#underWay.size > 0) await Promise.all(this.#underWay);
  }

  throwIfForgotten(): void {
    // One that is still awaited stands in code that the handler has not waited for, such as the callback of a `forEach`.
    const forgotten = this.#asked?.find((wait) => wait.interest === "none" || this.#awaited.has(wait));
    if (!forgotten) return;
    throw (
      forgotten.failure ?? new UsageError(`The handler returned without waiting for "${forgotten.name}". Await it.`)
    );
  }

  /** Null while the wait goes on. */
  async #outcomeOf(step: Step, plan: WaitPlan, wait: Wait): Promise<Outcome | null> {
    const [handler, steps] = [this.#handler, this.#steps];
    const known = this.#states.get(step.name);
    const finished = steps.finishedWait(step);
    if (finished) {
      return await steps.replayWait(finished, async () => {
        if (!trailOf(finished).dataless) return await this.#replayData(step, plan, finished);
        if (known?.tooLarge) throw tooLarge(step.name, plan.kind);
        return { children: known?.children ?? [] };
      });
    }

    let state = known;
    if (!state) {
      const { position, notes } = await steps.beginWait(step);
      state = await plan.open((order) => handler.ask("openWait", recordOf(step), position, notes, order));
    }
    if (state.overAt === null) {
      handler.stop.throwIfStopped();
      this.#open.add(wait);
      return null;
    }
    const { event, children } = state;
    this.#eventBytes += bytesOf(event);
    if (state.tooLarge || (event && this.#eventBytes > MAX_AWAITED_BYTES)) throw tooLarge(step.name, plan.kind);
    const end = async (): Promise<Outcome> => {
      if (event) return await this.#takeData(step, plan, event);
      step.trail.dataless = true;
      this.#write(steps.endWait(step, NO_DATA));
      return { children };
    };
    return await (known ? steps.afterReplays(state.overAt, end) : end());
  }

  /** The schema runs first, so that one write has both the wait's end and what it gave. */
  async #takeData(step: Step, plan: WaitPlan, event: StoredValue): Promise<Outcome> {
    let record = event;
    try {
      const { data, kept } = await takeEvent(event, plan.parse?.bind(null, step.name), this.#handler.vault);
      if (kept) record = kept;
      else step.trail.givenAsIs = true;
      this.#eventBytes += bytesOf(record) - bytesOf(event);
      return { data };
    } finally {
      // Such a note is from before the job was restarted.
      if (this.#made.has(step.name)) this.#noteMade(step, null);
      this.#write(this.#steps.endWait(step, record));
    }
  }

  async #replayData(step: Step, plan: WaitPlan, finished: JournalEntry & { value: StoredValue }): Promise<Outcome> {
    const parse = plan.parse?.bind(null, step.name);
    if (plan.kind !== "event" || reasonForNoResult(finished.value) !== null) {
      const data = this.#steps.resultOf(step, finished);
      return { data: await (parse ? parse(data) : data) };
    }
    const { data, kept } = await replayEvent(finished, this.#made.get(step.name), parse, this.#handler.vault);
    if (kept) this.#noteMade(step, kept);
    return { data };
  }

  #noteMade(step: Step, value: StoredValue | null): void {
    this.#write(this.#handler.ask("note", [{ ...noteOn("made", step), value }]));
  }

  /** The handler does not wait for the write, which then shares a commit with the start of its next step. */
  #write(writing: Promise<void>): void {
    this.#track(writing.catch((thrown: unknown) => this.#handler.fail({ thrown })));
  }

  /** A wait that has failed ends the job even if the handler catches that, unless the handler may have gone on without it. */
  #failIfNeeded({ failure, interest }: Wait): void {
    if (failure instanceof WaitFailure && interest === "awaited") this.#handler.fail({ thrown: failure });
  }

  /** Only the handler knows whether it still waits for one that it has passed. If it does, the failure makes it stir. */
  async #giveFailure(wait: Wait, thrown: unknown): Promise<void> {
    wait.failure = thrown;
    if (thrown instanceof WaitFailure && wait.interest === "passed") {
      // In a turn of its own, in which nothing else can make the handler stir.
      await new Promise((resolve) => {
        setImmediate(() => {
          this.#ownWork.onMade = () => this.#handler.fail({ thrown });
          wait.reject(thrown);
        });
        setImmediate(() => {
          this.#ownWork.onMade = undefined;
          resolve(undefined);
        });
      });
      return;
    }
    this.#failIfNeeded(wait);
    this.#gaveSomething();
    wait.reject(thrown);
  }

  #track(work: Promise<unknown>): void {
    this.#underWay.add(work);
    void work.finally(() => {
      this.#underWay.delete(work);
      this.#lookSoon();
    });
  }

  #gaveSomething(): void {
    if (this.#closed) return;
    if (this.#awaited.size > 0) this.#ownWork.watch();
    for (const wait of this.#awaited) wait.interest = "passed";
    this.#awaited.clear();
    this.#lookSoon();
  }

  /** In the next turn of the event loop, by when the handler has got as far as it can with what it has. */
  #lookSoon(): void {
    clearTimeout(this.#patience);
    if (this.#looking || this.#closed) return;
    this.#looking = true;
    setImmediate(() => {
      this.#looking = false;
      this.#look(false);
    });
  }

  #look(patienceOver: boolean): void {
    const handler = this.#handler;
    if (this.#closed || this.#underWay.size > 0 || handler.trackedCalls().busy || handler.stop.reason) return;
    const wanted = [...this.#open].filter(({ interest }) => interest !== "none");
    if (wanted.length === 0) return;
    const patienceMs = patienceOver ? 0 : this.#patienceFor(wanted);
    const calling = handler.outgoing?.anyUnanswered === true;
    if (!handler.fault && (calling || patienceMs > 0)) {
      this.#patience = setTimeout(() => this.#look(!calling), calling ? CALL_LOOK_MS : patienceMs);
      return;
    }
    this.#end();
    handler.suspend([...this.#open].map(({ name }) => name));
  }

  #patienceFor(waits: readonly Wait[]): number {
    if (waits.some(({ interest }) => interest === "awaited")) return 0;
    return PATIENCE_MS[this.#ownWork.since(waits.reduce((last, { awaitedAt }) => Math.max(last, awaitedAt), 0))];
  }

  #end(): void {
    this.#closed = true;
    clearTimeout(this.#patience);
    this.#ownWork.stop();
  }
}

// Not the globals, which a test runner's fake timers replace.
import { clearTimeout, setImmediate, setTimeout } from "node:timers";
import { formatDuration } from "../base/duration.js";
import { UsageError } from "../base/errors.js";
import { counted } from "../base/phrases.js";
import type { ClaimedJob } from "../engine/claim/claim.js";
import type { Slot } from "../engine/claim/dispatcher.js";
import type { JobDefinition } from "../engine/job/job-definition.js";
import type { JobPolicy } from "../engine/job/job-policy.js";
import { Attempt } from "../engine/run/attempt.js";
import { journalBatcher, type LinkServices } from "../engine/run/attempt-link.js";
import { type AttemptObserver, logAttempt } from "../engine/run/attempt-log.js";
import { abortGraceMs, lostReport } from "../engine/run/overdue.js";
import { type HandlerHost, runHandler } from "../engine/run/run-handler.js";
import type { WorkerPlan } from "../engine/run/worker-options.js";
import type { Settings } from "../engine/settings.js";
import { ownerOfOnDead } from "../engine/settle/on-dead.js";
import { Outcomes, type Recorded } from "../engine/settle/outcomes.js";
import type { Store } from "../engine/store.js";
import type { FakeClock } from "./fake-clock.js";
import type { Faults } from "./faults.js";
import { HandClaims } from "./hand-claims.js";
import { StagedRun } from "./staged-run.js";
import type { ClientTransactions } from "./transactions.js";

/** More turns of the event loop than a write takes to pass through the batchers and come back. */
const QUIET_TURNS = 6;

interface HandWorkerOptions {
  id: string;
  store: Store;
  settings: Settings;
  plan: Pick<WorkerPlan, "policies" | "slots">;
  clock: FakeClock;
  faults: Faults;
  transactions: ClientTransactions;
  /** Null unless the test expects a handler to hang. */
  hangsAfterMs: number | null;
  /** Without that, the real time for which a call waits for silent handlers before it throws. */
  patienceMs: number;
  maxRuns: number;
  /** The retry policy does not hold a crashed job for review, so that a check can see what its repeat would do. */
  triesRepeats?: boolean;
  observe: AttemptObserver;
  stepEnded(jobId: string, step: string): void;
}

/** A worker that starts attempts only when it is told to, and can tell when all of them wait for time to pass. */
export class HandWorker {
  readonly #options: HandWorkerOptions;
  readonly #claims: HandClaims;
  readonly #outcomes: Outcomes;
  readonly #journal: LinkServices["journal"];
  readonly #running = new Map<Slot, { attempt: Attempt; run: StagedRun }>();
  /** The attempts started in this call of the test's, by job name. */
  readonly #started = new Map<string, number>();
  /** Set while one job is to run: its name, and its id until it has started. */
  #only: { name: string; id: string | null } | null = null;
  /** A job may be ready to start, or a success may wait to be recorded. */
  #mustLook = false;
  #changes = 0;
  #stirred = false;
  #onStir: (() => void) | undefined;

  constructor(options: HandWorkerOptions) {
    const { id, store, settings, plan, clock } = options;
    this.#options = options;
    this.#claims = new HandClaims(store, id, plan, clock.now);
    this.#outcomes = new Outcomes(store, settings, (name) => plan.policies.get(name));
    this.#journal = journalBatcher(store);
  }

  get nextAt(): number {
    return this.#claims.nextAt;
  }

  /** Frames one call of the test's. With `only`, no job starts but that one and those of its type ahead of it. */
  async during(only: { name: string; id: string } | null, drive: () => Promise<void>): Promise<void> {
    const stopListening = this.#options.store.listen(() => this.#look());
    this.#only = only;
    this.#started.clear();
    try {
      await drive();
      await this.#options.settings.errorHook?.flush();
    } finally {
      stopListening();
    }
  }

  /** Gives the handlers that were taken to hang another chance: the test may have let them go on. */
  expectSigns(): void {
    for (const { run } of this.#running.values()) run.silent = false;
  }

  /**
   * Runs jobs until nothing more can happen at this time. With `look` false it claims only if a handler gives it cause.
   * Returns whether any attempt has started or ended.
   */
  async settle({ look }: { look: boolean }): Promise<boolean> {
    const { clock } = this.#options;
    const before = this.#changes;
    this.#mustLook ||= look;
    for (const { attempt } of this.#running.values()) attempt.checkDeadlines(clock.now());
    for (let quiet = 0; quiet < QUIET_TURNS; ) {
      this.#stirred = false;
      if (clock.fireDue()) this.#stirred = true;
      if (this.#mustLook) await this.#claim();
      else if (!this.#stirred && this.#anyAtWork()) await this.#nextSign();
      else await new Promise((resolve) => setImmediate(resolve));
      quiet = this.#stirred || this.#anyAtWork() || clock.nextAt <= clock.now() ? 0 : quiet + 1;
    }
    return this.#changes > before;
  }

  async stop(): Promise<void> {
    for (const { attempt, run } of this.#running.values()) {
      run.die();
      attempt.stop.abort(new DOMException("The test's warden is closed.", "AbortError"));
    }
    this.#running.clear();
    this.#stir();
    await Promise.all([this.#outcomes.stop(), this.#options.transactions.ended]);
  }

  async #claim(): Promise<void> {
    const { plan, maxRuns } = this.#options;
    const only = this.#only;
    this.#mustLook = false;
    const started = [...this.#started.values()].reduce((sum, count) => sum + count, 0);
    const most = only ? Number(only.id !== null) : Number.POSITIVE_INFINITY;
    const names = only ? [only.name] : [...plan.policies.keys()];
    const { claimed, fenced } = await this.#claims.completeAndClaim(names, most);
    for (const slot of fenced) this.#running.get(slot)?.attempt.fenceOff();
    for (const { slot, job } of claimed) {
      if (only?.id === job.id) only.id = null;
      this.#start(slot, job);
    }
    if (fenced.length > 0) this.#stir();
    if (claimed.length === 0) return;
    this.#look();
    if (started + claimed.length > maxRuns) throw this.#runaway();
  }

  #runaway(): UsageError {
    const [[name, count] = ["", 0]] = [...this.#started].sort(([, a], [, b]) => b - a);
    return new UsageError(
      `One call has started more than ${counted(this.#options.maxRuns, "attempt")}, ${count.toLocaleString("en")} of ` +
        `them of "${name}". Does it snooze or enqueue for ever? If the test needs that many, raise maxRuns.`,
    );
  }

  #start(slot: Slot, job: ClaimedJob): void {
    const { store, settings, plan, clock, faults, transactions, stepEnded } = this.#options;
    const policy = plan.policies.get(slot.name) as JobPolicy;
    const startedAt = clock.now();
    const run = new StagedRun(slot.name, {
      clock,
      faults,
      stirred: () => this.#stir(),
      stepEnded: (step) => {
        stepEnded(slot.id, step);
        this.#wakeOthers();
      },
      crashed: () => this.#lose(slot, attempt, policy, startedAt),
    });
    const owner = ownerOfOnDead(slot.name) ?? slot.name;
    const jobs = new Map(settings.jobs).set(owner, run.staged(settings.jobs.get(owner) as JobDefinition));
    const host: HandlerHost = {
      settings: { ...settings, jobs },
      clock: run.clock,
      transactions: { transact: (transaction) => transactions.transact(transaction, run.died) },
    };
    const attempt = new Attempt(slot, policy, job, {
      db: store,
      logger: settings.logger,
      clock: run.clock,
      journal: this.#journal,
      outcomes: this.#outcomes,
      dispatcher: {
        now: clock.now,
        setAside: () => {
          this.#claims.setAside(slot);
          this.#changes++;
          this.#look();
        },
        release: () => this.#claims.release(slot),
        succeed: (success) => {
          faults.noteSuccess(slot.name, run.steps);
          this.#claims.succeed(success);
          this.#look();
        },
      },
      runnerFor: () => (task, link, stop) => ({ ended: run.whileAlive(runHandler(host, task, link, stop)) }),
      // They are for a thread that ends a blocked process, and a test has none.
      deadlines: { add() {}, delete() {} },
      tracing: settings.tracing,
      hooks: settings.hooks,
      observe: this.#options.observe,
      graceMs: abortGraceMs(settings.workerTimeoutMs),
      done: () => this.#forget(slot),
    });
    this.#running.set(slot, { attempt, run });
    this.#started.set(slot.name, (this.#started.get(slot.name) ?? 0) + 1);
    this.#changes++;
    attempt.start(job);
  }

  /** Ends the attempt as a watchdog does once it has found the worker dead. */
  #lose(slot: Slot, attempt: Attempt, { onStuck }: JobPolicy, startedAt: number): void {
    if (attempt.keepsPlace) attempt.handBack(0);
    if (attempt.over) return;
    attempt.over = true;
    const { settings, clock, observe, triesRepeats } = this.#options;
    const lost = lostReport(slot.worker, attempt.step, onStuck);
    const report = triesRepeats ? { ...lost, failure: { ...lost.failure, effectUnknown: false } } : lost;
    const recorded = (ending: Recorded) => {
      if (typeof ending !== "string") {
        const end = { outcome: report.outcome, error: ending.attempt?.error ?? null, next: ending.next };
        logAttempt(settings.logger, attempt, { ...end, startedAt, endedAt: clock.now() });
        observe(attempt, end);
      }
      this.#claims.release(slot);
      this.#forget(slot);
    };
    this.#outcomes.report({ fence: slot, report, abandoned: true, recorded });
  }

  #forget(slot: Slot): void {
    this.#running.delete(slot);
    this.#changes++;
    this.#wakeOthers();
    this.#look();
  }

  #wakeOthers(): void {
    for (const { run } of this.#running.values()) if (!run.died.aborted) run.lookAgain();
  }

  #anyAtWork(): boolean {
    return [...this.#running.values()].some(
      ({ attempt, run }) => (attempt.over && !attempt.keepsPlace) || !run.waitsForTime,
    );
  }

  /**
   * Nothing tells a slow call from one that never answers, so handlers count as hung only if the test says when.
   * A guess would make its outcome depend on the machine's speed.
   */
  #nextSign(): Promise<void> {
    const { hangsAfterMs, patienceMs } = this.#options;
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => {
        if (hangsAfterMs === null) return reject(this.#silence());
        for (const { run } of this.#running.values()) run.silent = true;
        this.#stir();
      }, hangsAfterMs ?? patienceMs);
      this.#onStir = () => {
        this.#onStir = undefined;
        clearTimeout(timer);
        resolve();
      };
    });
  }

  #silence(): UsageError {
    const silent = [...this.#running.values()]
      .filter(({ run }) => !run.waitsForTime)
      .map(({ attempt: { name, step } }) => (step === null ? `"${name}"` : `"${name}" at the step "${step}"`));
    return new UsageError(
      `No sign for ${formatDuration(this.#options.patienceMs)} of real time from ${[...new Set(silent)].join(", ") || "the handlers"}. ` +
        'If it is meant to hang, pass hangsAfter, such as "50ms". If it is only slow, pass one that it stays within.',
    );
  }

  #look(): void {
    this.#mustLook = true;
    this.#stir();
  }

  #stir(): void {
    this.#stirred = true;
    this.#onStir?.();
  }
}

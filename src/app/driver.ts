/*
 * All background work goes through here: the watchdog's check, the features' tasks, the alerts and the pruning.
 * `startWorker` and `startWatchdog` call `runForever`. `workOnce` calls `feed` and `alert` until nothing is left to do,
 * and then `prune`. The test kit calls `feed` and `alert` as its clock moves.
 */
import { Alerting } from "../alerts/alerting.js";
import { pruneOnce } from "../alerts/cleanup.js";
import { DeadManSwitch } from "../alerts/dead-man.js";
import type { Channel } from "../alerts/options.js";
import { Loop } from "../base/loop.js";
import type { Database } from "../db/store.js";
import { pruneDue } from "../engine/recover/prune.js";
import { Watchdog, type Watched } from "../engine/recover/watchdog.js";
import type { AttemptObserver } from "../engine/run/attempt-log.js";
import type { Task } from "../engine/task.js";
import type { AllSettings } from "../ops/settings.js";

const CHECK = "check on workers and running jobs";
const PRUNE_JOBS = "prune old jobs";
const PRUNE_ALERTS = "prune old alerts";
const CHECKS_PER_PRUNE = 12;

interface DriverOptions {
  tasks: readonly Task[];
  singleRun: boolean;
  /** Hears of each attempt that the watchdog ends. */
  observe: AttemptObserver | undefined;
  /** In place of those of the config. */
  channels?: ReadonlyMap<string, Channel>;
}

/** How a run mode that does one thing after another deals with failure and with time. */
export interface Supervisor {
  /** `name` finishes the sentence "Could not …". Resolves to undefined for a failure that the run goes on from. */
  try<T>(name: string, work: () => Promise<T>): Promise<T | undefined>;
  /** How long one task may go on catching up, as the statistics do after a long gap. */
  catchUpMs(): number;
}

export class Driver {
  readonly #tasks: readonly Task[];
  readonly #watchdog: Watchdog;
  readonly #alerting: Alerting;

  constructor(
    private readonly db: Database,
    private readonly settings: AllSettings,
    { tasks, channels, ...options }: DriverOptions,
  ) {
    this.#tasks = tasks;
    this.#watchdog = new Watchdog(db, settings, options);
    this.#alerting = new Alerting(db, settings, channels);
  }

  /** The messages that channels have taken. */
  get alertsSent(): number {
    return this.#alerting.sent;
  }

  /** Gives each task a loop of its own, which the watchdog's check wakes. Returns the function that stops them all. */
  runForever(): () => Promise<void> {
    const { db, settings } = this;
    const { logger, checkEveryMs, deadManUrl, hooks } = settings;
    const deadMan = deadManUrl && new DeadManSwitch(deadManUrl, db, settings);
    const alerts = this.#alerting.runForever(() => deadMan?.passed("alerts"));
    const loops: Loop[] = [];
    const start = (task: string, runOnce: () => Promise<number>): Loop => {
      const loop = new Loop({ task, logger, runOnce });
      loops.push(loop);
      return loop;
    };
    const running = this.#tasks.map((task) => ({ task, loop: start(task.name, task.runOnce) }));
    let stopping = false;

    start(CHECK, async () => {
      const startedAt = Date.now();
      const watched = running.map(({ task: { precondition, note }, loop }): Watched => {
        return { precondition, note, answer: (holds) => holds && loop.wake() };
      });
      await this.#watchdog.check([...watched, alerts]).catch((error: unknown) => {
        if (!stopping) alerts.suspect(error, startedAt);
        throw error;
      });
      deadMan?.passed("watchdog");
      return checkEveryMs;
    });
    start(PRUNE_JOBS, async () => {
      const everyMs = CHECKS_PER_PRUNE * checkEveryMs;
      await pruneDue(db, hooks, everyMs * 0.9, () => stopping);
      return everyMs;
    });
    start(PRUNE_ALERTS, () => pruneOnce(db, logger));
    return async () => {
      stopping = true;
      this.stop();
      await Promise.all([...loops.map((loop) => loop.stop()), alerts.stop(), deadMan?.stop()]);
    };
  }

  /** Starts the tasks that watch jobs while they run. Their owner wakes and stops them. */
  runAlongside(): Loop[] {
    const tasks = this.#tasks.filter(({ stage }) => stage === "alongside");
    return tasks.map(({ name, runOnce }) => new Loop({ task: name, logger: this.settings.logger, runOnce }));
  }

  /**
   * Does once whatever can make a job due or let one start. Resolves to the wait until the jobs of a suspect worker can
   * be rescued, to null if there is none, and to undefined if the watchdog's check has failed.
   */
  async feed(supervisor: Supervisor): Promise<number | null | undefined> {
    const suspectMs = await supervisor.try(CHECK, () => this.#watchdog.check());
    await this.#runStage("feed", supervisor);
    return suspectMs;
  }

  /** Checks the alert rules once, after `feed`, and sends what is due. Resolves as `Alerting.checkNow` does. */
  async alert(supervisor: Supervisor, which: { last: boolean }, late: AbortSignal): Promise<number | null | undefined> {
    await this.#runStage("observe", supervisor);
    const nextInMs = await supervisor.try("check the alert rules", () => this.#alerting.checkNow(which, late));
    await supervisor.try("deliver alerts", () => this.#alerting.deliverNow(late));
    return nextInMs;
  }

  async prune(supervisor: Supervisor, outOfTime: () => boolean): Promise<void> {
    const { db, settings } = this;
    if (!outOfTime()) await supervisor.try(PRUNE_ALERTS, () => pruneOnce(db, settings.logger));
    if (!outOfTime()) await supervisor.try(PRUNE_JOBS, () => pruneDue(db, settings.hooks, 0, outOfTime));
  }

  stop(): void {
    this.#watchdog.stop();
  }

  async #runStage(stage: Task["stage"], supervisor: Supervisor): Promise<void> {
    for (const task of this.#tasks.filter((each) => each.stage === stage)) {
      await supervisor.try(task.name, async () => {
        const until = performance.now() + supervisor.catchUpMs();
        while ((await task.runOnce()) <= 0 && performance.now() < until);
      });
    }
  }
}

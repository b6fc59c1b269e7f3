import { setTimeout as sleep } from "node:timers/promises";
import { AlertRounds } from "../alerts/alert-rounds.js";
import { pruneOnce } from "../alerts/cleanup.js";
import { DeadManSwitch } from "../alerts/dead-man.js";
import { countUnsent } from "../alerts/outbox.js";
import { anyRuleBroken } from "../alerts/watch.js";
import { after, Loop } from "../base/loop.js";
import { counted } from "../base/phrases.js";
import { sql } from "../db/sql.js";
import { holds, only, type Work } from "../db/work.js";
import { queuePolicyOf } from "../engine/claim/limits/limits.js";
import type { Definition } from "../engine/job/definitions.js";
import { visitDefinitions } from "../engine/job/definitions.js";
import { pruneInTurn } from "../engine/recover/prune.js";
import { Standstills } from "../engine/recover/standstills.js";
import type { Duty } from "../engine/recover/task.js";
import { JobRunner } from "../engine/run/job-runner.js";
import { DEFAULT_STOP_TIMEOUT_MS, STOP_OVERTIME_MS } from "../engine/run/overdue.js";
import { silentAfterMs } from "../engine/settings.js";
import type { Store } from "../engine/store.js";
import { reportErrorsTo } from "../engine/telemetry/error-hook.js";
import { adaptiveDuty } from "../features/adaptive/task.js";
import type { AllSettings } from "../ops/settings.js";
import { OnceCounts, type OncePlan, type OnceTimes, onceTimes, type WorkOnceSummary } from "./once-options.js";
import { Problems } from "./problems.js";
import { definitionsOf, type Enlisted, enlist } from "./register.js";
import { Rounds } from "./rounds.js";

const LOOK_EVERY_MS = 10;
const TOKEN_LOOK_MS = 250;
/** With no time limit, how long jobs that were not due at the start go on being taken once those that were are done. */
const AFTERMATH_MS = 5_000;
/** A run waits this long for a rate's next token, and leaves the jobs of a slower one to the next run. */
const LONGEST_TOKEN_WAIT_MS = 5_000;
/** For counting the alerts that wait and signing off, once sends have been given up. */
const LAST_WRITES_MS = 1_000;

/** One `work --once`: a worker, a watchdog and the alerts, each taken through its rounds in order. */
export class SingleRun {
  readonly #startedAt = performance.now();
  readonly #times: OnceTimes;
  readonly #rounds: Rounds;
  readonly #alerts: AlertRounds;
  readonly #counts = new OnceCounts();
  readonly #problems: Problems;
  readonly #handingBack = new AbortController();
  readonly #lastCall = new AbortController();
  readonly #standstills = new Standstills();
  /** Undefined once the run is over. */
  #timers: (() => void)[] | undefined = [];
  /** The running jobs that were due at the start, and when there last was one. */
  readonly #owed = new Set<string>();
  #owedAt = 0;
  #checkedAt = performance.now();
  #runner: JobRunner | undefined;
  #ended: WorkOnceSummary["ended"] | undefined;

  constructor(
    private readonly store: Store,
    private readonly settings: AllSettings,
    private readonly plan: OncePlan,
  ) {
    const report = reportErrorsTo(settings.errorHook);
    this.#problems = new Problems(settings.logger);
    this.#times = onceTimes(plan.limitMs);
    this.#rounds = new Rounds(store, settings, (attempt, end) => {
      this.#counts.observe(attempt, end);
      report?.(attempt, end);
    });
    this.#alerts = new AlertRounds(
      store,
      settings.logger,
      {
        config: settings.alerts,
        environment: settings.environment,
      },
      settings.rules,
    );
  }

  /** It ran out of time with calls unanswered. */
  get gaveUp(): boolean {
    return this.#problems.gaveUp;
  }

  /** It rejects only if it cannot start. Afterwards nothing of it is left running, so its process may be frozen. */
  async run(): Promise<WorkOnceSummary> {
    try {
      return await this.#run();
    } finally {
      this.#standstills.stop();
      for (const cancel of this.#timers ?? []) cancel();
      this.#timers = undefined;
    }
  }

  async #run(): Promise<WorkOnceSummary> {
    const { store, settings, plan } = this;
    const enlisted = await enlist(store, settings, plan, this.#definitions());
    const handBackNow = () => this.stop("stopped", 0);
    this.#timers?.push(
      after(this.#left("lastStartMs"), () => this.stop("time-limit", Number.POSITIVE_INFINITY)),
      after(this.#left("handBackMs"), () => this.#handingBack.abort()),
      after(this.#left("lastCallMs"), () => this.#lastCall.abort()),
    );
    this.#giveUpAfter(this.#left("handBackMs"), this.#left("lastCallMs") - this.#left("handBackMs"));
    plan.signal?.addEventListener("abort", handBackNow);
    if (plan.signal?.aborted) handBackNow();
    try {
      await this.#work(enlisted);
      const alertsWaiting = await this.#conclude();
      return {
        ended: this.#ended ?? "done",
        ...this.#counts.totals,
        alertsSent: this.#alerts.sent,
        alertsWaiting,
        problems: this.#problems.sentences,
        durationMs: Math.round(performance.now() - this.#startedAt),
      };
    } finally {
      plan.signal?.removeEventListener("abort", handBackNow);
      await this.#problems.unlessGivenUp(Promise.all([enlisted.children?.close(), enlisted.signOff()]));
    }
  }

  /** Starts no more jobs, and hands back those that take longer than `timeoutMs` or the time limit. */
  stop(reason: WorkOnceSummary["ended"] = "stopped", timeoutMs = DEFAULT_STOP_TIMEOUT_MS): void {
    // A run that had ended by itself is cut short after all if its last jobs are.
    if (this.#ended === undefined || (reason === "stopped" && this.#runner?.busy)) this.#ended = reason;
    void this.#runner?.stop(Math.min(timeoutMs, this.#left("handBackMs")), this.#times.graceMs);
    if (reason === "stopped") this.#giveUpAfter(timeoutMs, 0);
  }

  /** Like a worker's stop, the run ends soon after its jobs are handed back, even if the database does not answer. */
  #giveUpAfter(handBackMs: number, alertsMs: number): void {
    if (!Number.isFinite(handBackMs)) return;
    const giveUp = () => {
      this.#ended ??= "fault";
      this.#lastCall.abort();
      this.#problems.giveUp();
    };
    // Two timers, so that a handler which blocks the event loop past the first does not use up the second.
    const overtimeMs = Math.max(STOP_OVERTIME_MS, alertsMs + LAST_WRITES_MS);
    this.#timers?.push(after(handBackMs, () => this.#timers?.push(after(overtimeMs, giveUp))));
  }

  #definitions(): Definition[] {
    const { settings, plan } = this;
    // The next run is not late before jobs have waited for longer than their queue allows.
    const gapMs = Math.min(...plan.queues.map((queue) => queuePolicyOf(settings, queue).maxWaitMs));
    const pace = { yields: true, body: { silentAfterMs: Math.max(gapMs, silentAfterMs(settings)) } };
    const isPace = ({ kind, name }: Definition) => kind === "settings" && name === "watchdog";
    return [
      ...definitionsOf(settings, plan).map((each) => (isPace(each) ? { ...each, ...pace } : each)),
      ...visitDefinitions([...plan.policies.keys()]),
    ];
  }

  async #work({ lease, thread, children }: Enlisted): Promise<void> {
    const { store, settings, plan } = this;
    const suspectMs = await this.#feed();
    const rescueAt = performance.now() + (suspectMs ?? 0);
    const cutoff = await this.#problems.try("look for jobs", () => store.read(readCutoff));
    if (!cutoff) this.stop("fault");
    if (!cutoff || !thread || this.#ended) return;

    const runner = new JobRunner({
      store,
      settings,
      lease,
      ...plan,
      deadlines: thread.deadlines,
      children,
      onStart: ({ id, runAt }) => {
        if (runAt <= cutoff.now && BigInt(id) <= BigInt(cutoff.lastId)) this.#owed.add(id);
      },
      observe: (attempt, end) => {
        if (this.#owed.delete(attempt.id)) this.#owedAt = performance.now();
        this.#counts.observe(attempt, end);
      },
    });
    this.#runner = runner;
    const adaptive = adaptiveDuty(store, settings);
    const adapting = new Loop({ task: adaptive.task, logger: settings.logger, runOnce: adaptive.runOnce });
    this.#owedAt = performance.now();
    const adapts = plan.queues.some((queue) => queuePolicyOf(settings, queue).adaptive);
    let roundAt = performance.now() + settings.checkEveryMs;
    while (!this.#ended || runner.busy) {
      if (performance.now() >= roundAt && !this.#handingBack.signal.aborted) {
        await this.#midRound();
        roundAt = performance.now() + settings.checkEveryMs;
      }
      for (const id of runner.keepingPlaces) this.#owed.delete(id);
      const aftermathOver = this.#owed.size === 0 && performance.now() - this.#owedAt > AFTERMATH_MS;
      const waitsForRescue = performance.now() < rescueAt && rescueAt - performance.now() < this.#left("lastStartMs");
      if (waitsForRescue) this.#owedAt = performance.now();
      else if (aftermathOver && !Number.isFinite(plan.limitMs)) this.stop("more-work", Number.POSITIVE_INFINITY);
      if (adapts && runner.busy) adapting.wake();
      if (this.#ended || runner.busy || waitsForRescue) await sleep(LOOK_EVERY_MS);
      else await this.#endIfIdle(runner);
    }
    // Only handlers that have timed out can be left, and they may never return.
    const timeoutMs = Math.min(DEFAULT_STOP_TIMEOUT_MS, this.#left("handBackMs"));
    await Promise.all([runner.stop(timeoutMs, this.#times.graceMs), this.#problems.unlessGivenUp(adapting.stop())]);
  }

  /** The end of a job can end a batch, or free the next tick of a schedule, so those are looked at first. */
  async #endIfIdle(runner: JobRunner): Promise<void> {
    await this.#feed();
    const waitMs = await this.#problems.try("look for jobs", () => runner.fill());
    if (waitMs === undefined) this.stop("fault");
    else if (waitMs > Math.min(LONGEST_TOKEN_WAIT_MS, this.#left("lastStartMs"))) this.stop("done");
    // The worker takes each token by itself. A quick rate must not have the rounds repeated for every job.
    else await sleep(waitMs === 0 ? LOOK_EVERY_MS : TOKEN_LOOK_MS);
  }

  /** Resolves to the wait until a suspect worker's jobs can be rescued, if there is one. */
  async #feed(): Promise<number | null | undefined> {
    const suspectMs = await this.#problems.try("check on workers and running jobs", () =>
      this.#rounds.rescue(this.#standstills),
    );
    if (suspectMs !== undefined) this.#checkedAt = performance.now();
    await this.#perform(this.#rounds.feeding);
    return suspectMs;
  }

  /** While jobs run, so that one which hangs is announced before it ends. */
  async #midRound(): Promise<void> {
    await this.#check({ last: false }, this.#handingBack.signal);
    // Outcomes that cannot be written would keep the run alive for as long as the outage lasts.
    if (performance.now() - this.#checkedAt > silentAfterMs(this.settings) && this.#problems.any) this.stop("fault");
  }

  async #check(which: { last: boolean }, late: AbortSignal): Promise<void> {
    await this.#feed();
    await this.#perform(this.#rounds.observing);
    const complete = await this.#problems.try("check the alert rules", () => this.#alerts.check(which, late));
    await this.#problems.try("deliver alerts", () => this.#alerts.deliver(late));
    if (which.last && complete === false) {
      const problem = "The last check of the alert rules did not finish in time. The next run checks again.";
      this.settings.logger.warn({}, problem);
      this.#problems.add(problem);
    }
  }

  /** A rule that throws is left out so that the others go on, and so fails no check. */
  async #noticeBrokenRules(): Promise<void> {
    const sinceStartMs = Math.ceil(performance.now() - this.#startedAt);
    const ask = () => this.store.read(() => holds(anyRuleBroken(sinceStartMs)));
    if (await this.#problems.try("look for alert rules that fail", ask)) {
      this.#problems.add('An alert rule fails, so alerts may be missing. Look for "Could not check" in the logs.');
    }
  }

  /** Resolves to the number of messages that still wait. */
  async #conclude(): Promise<number> {
    const { store, settings } = this;
    const { logger, deadManUrl, errorHook } = settings;
    const late = this.#lastCall.signal;
    await this.#check({ last: true }, late);
    await this.#noticeBrokenRules();
    if (deadManUrl && !this.#problems.any) {
      const fault = await this.#problems.try("ping deadManUrl", () =>
        new DeadManSwitch(deadManUrl, store, settings).pingOnce(late),
      );
      if (fault) this.#problems.add(fault);
    }
    const waiting = (await this.#problems.try("count the alerts that wait", () => store.read(countUnsent))) ?? 0;
    if (waiting > 0) {
      this.#problems.add(`${counted(waiting, "alert")} could not be sent yet. The next run tries again.`);
    }
    if (!this.gaveUp) await errorHook?.flush(this.#left("lastCallMs"));
    // Pruning can wait for a run with time to spare, and takes a bounded share of that.
    const pruneUntil = performance.now() + Math.min(AFTERMATH_MS, this.#left("handBackMs"));
    const outOfTime = () => performance.now() >= pruneUntil;
    if (!outOfTime()) await this.#problems.try("prune old alerts", () => pruneOnce(store, logger));
    if (!outOfTime())
      await this.#problems.try("prune old jobs", () => pruneInTurn(store, settings.hooks, 0, outOfTime));
    return waiting;
  }

  async #perform(duties: readonly Duty[]): Promise<void> {
    for (const duty of duties) {
      await this.#problems.try(duty.task, async () => {
        // Catching up, as the statistics do after a long gap, must not use up the run.
        const until = performance.now() + Math.min(AFTERMATH_MS, this.#left("handBackMs") / 4);
        let waitMs = await duty.runOnce();
        while (waitMs <= 0 && performance.now() < until) waitMs = await duty.runOnce();
      });
    }
  }

  #left(moment: Exclude<keyof OnceTimes, "graceMs">): number {
    return Math.max(0, this.#startedAt + this.#times[moment] - performance.now());
  }
}

/** A job is due at this moment if neither its run time nor its id is beyond these. */
export function readCutoff(): Work<{ now: number; lastId: string }> {
  return only(
    sql`select jobwarden.now() as now, cast(coalesce((select max(id) from jobwarden.jobs), 0) as text) as last_id`,
  );
}

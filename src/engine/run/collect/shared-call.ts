/*
 * One call of `runMany`. Each of its jobs has an ordinary `Attempt`, with its own fence, deadlines, span and outcome. Those
 * attempts only share their handler: each hands its task to the call, and waits for its own end.
 */

import type { ClaimedJob } from "../../claim/claim.js";
import type { Slot } from "../../claim/dispatcher.js";
import type { JobPolicy } from "../../job/job-policy.js";
import type { Report } from "../../settle/ending.js";
import type { PendingReport } from "../../settle/outcomes.js";
import { HAS_JOURNAL } from "../../wait/wait.js";
import { Attempt, type AttemptServices } from "../attempt.js";
import type { AttemptLink } from "../attempt-link.js";
import type { Assignment, HandlerEnd, Run, WorkerLink } from "../link.js";
import { CallLink, isLive, type Member } from "./call-link.js";
import { runMany } from "./run-many.js";

export class SharedCall {
  readonly #policy: JobPolicy;
  readonly #added: { attempt: Attempt; job: ClaimedJob }[] = [];
  readonly #members: Member[] = [];
  /** What all members share of their services, and what each gets. */
  #services: { given: AttemptServices; own: AttemptServices } | undefined;
  #link: CallLink | undefined;
  /** Runs code under the span of the oldest job. */
  #inSpan = (run: () => void) => run();
  /** The ids of the jobs in the call whose attempts have not reported yet. */
  readonly #unreported = new Set<string>();
  readonly #reports: PendingReport[] = [];

  constructor(policy: JobPolicy) {
    this.#policy = policy;
  }

  add(slot: Slot, job: ClaimedJob, given: AttemptServices): Attempt {
    if (this.#services?.given !== given) this.#services = { given, own: this.#servicesFrom(given) };
    const attempt = new Attempt(slot, this.#policy, job, this.#services.own);
    this.#added.push({ attempt, job });
    return attempt;
  }

  start(): void {
    // A call replays nothing, so no attempt reads its journal, and all of them have joined after this loop.
    for (const { attempt, job } of this.#added.splice(0)) {
      attempt.start(job.journaled & HAS_JOURNAL ? { ...job, journaled: 0 } : job);
    }
    const services = this.#services?.given as AttemptServices;
    const link = new CallLink(this.#policy, this.#members, services);
    this.#link = link;
    const called = (members: readonly Member[]) => {
      for (const { task } of members) this.#unreported.add(task.id);
    };
    this.#inSpan(() => runMany(services.host, link, called));
  }

  #servicesFrom(given: AttemptServices): AttemptServices {
    const { dispatcher } = given;
    const runner = (task: Assignment, link: WorkerLink) => this.#join(task, link as AttemptLink, given);
    return {
      ...given,
      runnerFor: () => runner,
      outcomes: { report: (pending) => this.#report(pending) },
      dispatcher: {
        now: () => dispatcher.now(),
        setAside: (slot) => dispatcher.setAside(slot),
        succeed: (success) => {
          dispatcher.succeed(success);
          this.#reported(success.id);
        },
        release: (slot) => {
          dispatcher.release(slot);
          this.#reported(slot.id);
        },
      },
    };
  }

  #join(task: Assignment, link: AttemptLink, { tracing }: AttemptServices): Run {
    const { attempt } = link;
    if (tracing && this.#members.length === 0) {
      let code = () => {};
      const bound = tracing.bind(() => code());
      this.#inSpan = (run) => {
        code = run;
        bound();
      };
    }
    const ended = new Promise<HandlerEnd>((end) => this.#members.push({ task, link, attempt, end }));
    return { ended, interrupted: (report) => this.#interrupted(attempt, report) };
  }

  /** A job that is cancelled or taken over leaves alone. A timeout or a stop ends the call for all. */
  #interrupted({ stop }: Member["attempt"], report: Report | null): void {
    const link = this.#link;
    if (!link || link.attempt.stop.reason || (!report && link.members.some(isLive))) return;
    link.attempt.stop.abort(stop.reason as Error);
    link.attempt.interrupt(report);
  }

  /** The outcomes of a call are written in one transaction, so that its throw counts once and its retries stay together. */
  #report(pending: PendingReport): void {
    if (this.#unreported.has(pending.fence.id)) {
      this.#reports.push(pending);
      this.#reported(pending.fence.id);
    } else {
      this.#services?.given.outcomes.report(pending);
    }
  }

  #reported(id: string): void {
    if (!this.#unreported.delete(id) || this.#unreported.size > 0) return;
    for (const pending of this.#reports.splice(0)) this.#services?.given.outcomes.report(pending);
  }
}

import { formatDuration } from "../../../base/duration.js";
import { messageOf, QueueFullError } from "../../../base/errors.js";
import type { Logger } from "../../../base/logger.js";
import { formatMemory } from "../../../base/memory.js";
import type { JobPolicy } from "../../job/job-policy.js";
import { ownFailure, type Report } from "../../settle/ending.js";
import type { Assignment, HandlerEnd, Stop, WorkerLink } from "../link.js";
import type { ChildSetUp, SentError, ToWorker } from "./protocol.js";
import { type Death, startProcess } from "./subprocess.js";

const START_TIMEOUT_MS = 60_000;

interface Running {
  policy: JobPolicy;
  link: WorkerLink;
  stop: Stop;
  step: string | null;
  resolve(end: HandlerEnd): void;
}

/** The worker's end of a child: it hands over one attempt at a time, and answers the handler's calls. */
export class Child {
  readonly maxMemoryBytes: number | null;
  /** Resolves to null once it can take a job, or to why it never will. */
  readonly started: Promise<string | null>;
  readonly gone: Promise<void>;
  readonly #process: ReturnType<typeof startProcess>;
  readonly #logger: Logger;
  #settleStart: (fault: string | null) => void = () => {};
  #running: Running | undefined;
  /** An error can stray from an attempt that has ended, and any link can record it. */
  #lastLink: WorkerLink | undefined;
  #ready = false;
  #spent = false;

  constructor(setUp: ChildSetUp, logger: Logger) {
    this.maxMemoryBytes = setUp.maxMemoryBytes;
    this.#logger = logger;
    this.#process = startProcess(setUp.maxMemoryBytes, (news) => this.#hear(news));
    this.#process.send({ kind: "set-up", setUp });
    this.gone = this.#process.died.then((death) => this.#bury(death));
    const timer = setTimeout(() => {
      this.#settleStart(`${setUp.configFile} did not load within ${formatDuration(START_TIMEOUT_MS)}.`);
      this.kill();
    }, START_TIMEOUT_MS);
    this.started = new Promise<string | null>((resolve) => {
      this.#settleStart = resolve;
    }).finally(() => clearTimeout(timer));
  }

  get usable(): boolean {
    return this.#ready && !this.#spent;
  }

  run(policy: JobPolicy, task: Assignment, link: WorkerLink, stop: Stop): Promise<HandlerEnd> {
    this.#lastLink = link;
    const passOn = () => this.#process.send({ kind: "stop", reason: toSent(stop.reason) });
    stop.signal.addEventListener("abort", passOn);
    this.#process.send({ kind: "run", task, hardMs: policy.timeouts.hardMs });
    return new Promise<HandlerEnd>((resolve) => {
      this.#running = { policy, link, stop, step: null, resolve };
    }).finally(() => stop.signal.removeEventListener("abort", passOn));
  }

  retire(): void {
    this.#spent = true;
    this.#process.retire();
  }

  kill(): void {
    this.#spent = true;
    this.#process.kill();
  }

  #hear(news: ToWorker): void {
    const running = this.#running;
    if (news.kind === "ready") {
      this.#ready = true;
      this.#settleStart(null);
    }
    if (news.kind === "unfit") this.#settleStart(news.reason);
    if (news.kind === "line") this.#logger[news.level](news.fields, news.message);
    if (news.kind === "strayed") this.#lastLink?.strayed(...news.args);
    if (!running) return;
    if (news.kind === "moved") running.link.moved(...news.args);
    if (news.kind === "keyed") running.link.noteKeyed(news.keyed);
    if (news.kind === "log") running.link.log(news.level, news.fields, news.message);
    if (news.kind === "request") void this.#answer(running, news);
    if (news.kind === "ended") {
      if (news.spent) this.kill();
      this.#running = undefined;
      running.resolve(news.end);
    }
  }

  async #answer(running: Running, { call, name, args, step }: Extract<ToWorker, { kind: "request" }>): Promise<void> {
    const { link, stop } = running;
    running.step = step;
    try {
      this.#process.send({ kind: "answer", call, value: await link.ask(name, args) });
    } catch (error) {
      this.#process.send({ kind: "refusal", call, error: error === stop.reason ? null : toSent(error) });
    }
  }

  #bury(death: Death): void {
    const running = this.#running;
    const what = describeDeath(death, this.maxMemoryBytes);
    this.#settleStart(`It ${what}`);
    if (running) running.resolve(deathReport(death, running.policy, running.step));
    else if (this.usable) this.#logger.warn({}, `A process for isolated jobs, which had no job, ${what}`);
    this.#spent = true;
  }
}

function toSent(error: unknown): SentError {
  const sent = { name: error instanceof Error ? error.name : "Error", message: messageOf(error) };
  if (!(error instanceof QueueFullError)) return sent;
  const { queue, limit, depth, retryAfterMs } = error;
  return { ...sent, full: { queue, limit, depth, retryAfterMs } };
}

/** Finishes the sentence "The job's process …". */
function describeDeath(death: Death, maxMemoryBytes: number | null): string {
  const cap =
    maxMemoryBytes === null ? "the heap that Node.js allows" : `its maxMemory of ${formatMemory(maxMemoryBytes)}`;
  const advice = "Raise maxMemory, or hold less at once.";
  switch (death.kind) {
    case "memory":
      return `was killed at ${formatMemory(death.bytes)}, over ${cap}. ${advice}`;
    case "heap":
      return `ran out of memory within ${cap}. ${advice}`;
    case "timeout": {
      const timeout = death.step === null ? "its hard timeout" : `the timeout of step "${death.step}"`;
      return `was killed, having run past ${timeout} (${formatDuration(death.ms)}).`;
    }
    case "unstarted":
      return `could not be made: ${death.reason}.`;
    case "exit":
      if (death.signal === null) return `exited with status ${death.status}. Look for a call of process.exit.`;
      return death.signal === "SIGKILL"
        ? "was killed by SIGKILL, which the system sends when memory runs out."
        : `was ended by ${death.signal}. The worker's standard error may say why.`;
  }
}

/** How an attempt ends whose process died under it. Like a lost worker's job, it waits for a person if `onStuck` says so. */
function deathReport(death: Death, policy: JobPolicy, step: string | null): Report {
  const message = `The job's process ${describeDeath(death, policy.maxMemoryBytes)}`;
  if (death.kind === "timeout") {
    return { outcome: "timed-out", failure: ownFailure("TimeoutError", message, "timeout", death.step ?? step) };
  }
  const type = death.kind === "memory" || death.kind === "heap" ? "OutOfMemory" : "ProcessCrashed";
  return { outcome: "failed", failure: ownFailure(type, message, "other", step), review: policy.onStuck === "review" };
}

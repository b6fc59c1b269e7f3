import { writeSync } from "node:fs";
import { Socket } from "node:net";
import { UsageError } from "../../../base/errors.js";
import type { Logger } from "../../../base/logger.js";
import { scrubAndCut } from "../../../base/secrets/scrub.js";
import { loadValue } from "../../../base/values/stored-value.js";
import { messageText } from "../../job/classify/error-text.js";
import { describeFailure } from "../../job/failure.js";
import { openStore } from "../../schema/open.js";
import type { Settings } from "../../settings.js";
import type { Assignment, HandlerEnd } from "../link.js";
import { currentOrigin } from "../origin.js";
import { runHandler } from "../run-handler.js";
import type { HandlerHost } from "../running-handler.js";
import { ChildLink } from "./child-link.js";
import { Guard, killOwnGroup } from "./guard.js";
import { CHILD_MARK, type ChildSetUp, FD, readMessages, type ToChild, type ToWorker, toLine } from "./protocol.js";

/** The worker kills first. The child's own alarm is for a worker that is blocked or frozen. */
const WORKER_ALLOWANCE_MS = 1_000;

/** Loads a config file and checks it, with these of the worker's options in place of the file's. */
type LoadSettings = (
  configFile: string,
  overrides: { environment: string; logger: Logger; database?: string; encryptionKeys?: false },
) => Promise<Settings>;

interface Running {
  task: Assignment;
  link: ChildLink;
}

/** The life of a child process: it loads the config, then runs one attempt after another for its worker. */
export function serveWorker(loadSettings: LoadSettings): void {
  Object.defineProperty(globalThis, CHILD_MARK, { value: true });
  // A process manager may signal every process of a service. It is for the worker to say when its jobs stop.
  for (const signal of ["SIGINT", "SIGTERM"] as const) process.on(signal, () => {});

  let child: ChildProgram | undefined;
  // Retired, or its worker is dead. The application's exit hooks run first.
  const leave = () => process.on("exit", killOwnGroup).exit(0);
  const orders = new Socket({ fd: FD.orders }).on("close", leave).on("error", leave);
  readMessages<ToChild>(orders, (order) => {
    if (order.kind === "set-up") child = new ChildProgram(order.setUp, loadSettings);
    else child?.hear(order);
  });
}

class ChildProgram {
  readonly #setUp: ChildSetUp;
  readonly #guard: Guard;
  #host: HandlerHost | undefined;
  #running: Running | undefined;
  /** Halfway from the size at the start to the cap: the next job must not pay for what earlier ones left. */
  #spentAboveBytes = Number.POSITIVE_INFINITY;

  constructor(setUp: ChildSetUp, loadSettings: LoadSettings) {
    this.#setUp = setUp;
    this.#guard = new Guard(setUp.maxMemoryBytes);
    // Node would print these raw, with whatever secrets the error holds.
    process.on("uncaughtException", (error) => this.#stray(error, true));
    process.on("unhandledRejection", (error) => this.#stray(error, false));
    process.on("exit", () => this.#running?.link.flush());
    void this.#load(loadSettings);
  }

  hear(order: Exclude<ToChild, { kind: "set-up" }>): void {
    if (order.kind === "run") void this.#run(order.task, order.hardMs);
    else this.#running?.link.hear(order);
  }

  async #load(loadSettings: LoadSettings): Promise<void> {
    const { configFile, database, environment, expected, maxMemoryBytes } = this.#setUp;
    // First, because a config can spin as it loads.
    await this.#guard.started;
    const settings = await loadSettings(configFile, {
      environment,
      logger,
      ...(database !== null && { database }),
      ...(!expected.canSeal && { encryptionKeys: false }),
    });
    checkAgreement(settings, this.#setUp);
    this.#host = { settings, transactions: openStore(settings.target, logger) };
    if (maxMemoryBytes !== null) this.#spentAboveBytes = (process.memoryUsage.rss() + maxMemoryBytes) / 2;
    send({ kind: "ready" });
  }

  async #run(task: Assignment, hardMs: number): Promise<void> {
    const { graceMs } = this.#setUp;
    const host = this.#host as HandlerHost;
    const link = new ChildLink({ send, guard: this.#guard, graceMs });
    this.#running = { task, link };
    const lastWords = { kind: "timeout", step: null, ms: hardMs } as const;
    const callOff = this.#guard.killAfter(hardMs + graceMs + WORKER_ALLOWANCE_MS, lastWords);
    const end = await runHandler(host, task, link, link.stop);
    callOff();
    // After a stop or a timeout, work that ignores its signal may still be going on.
    const unsettled = link.stop.reason !== undefined || end.outcome === "timed-out";
    this.#end(link, end, unsettled || process.memoryUsage.rss() > this.#spentAboveBytes);
  }

  #end(link: ChildLink, end: HandlerEnd, spent: boolean): void {
    link.flush();
    link.over = true;
    this.#running = undefined;
    send({ kind: "ended", end, spent });
  }

  #stray(thrown: unknown, uncaught: boolean): void {
    if (!this.#host) {
      send({ kind: "unfit", reason: scrubAndCut(messageText(thrown), 2_000) });
      process.exit(1);
    }
    const origin = currentOrigin();
    const running = this.#running;
    // The attempt that it came from has heard of it. What an earlier job left behind must not fail the one that runs now.
    if (origin && (origin.attempt.ended || !uncaught)) return;
    const secretValues = running ? loadValue(running.task.input, this.#host.settings.keyring).secretValues : [];
    const failure = describeFailure(thrown, { secretValues, step: running?.link.step ?? null, now: Date.now() });
    if (running) {
      // A handler whose callback has thrown may never end, and here it can be stopped.
      const review = origin?.attempt.fault?.next === "review";
      this.#end(running.link, { outcome: "failed", failure: { ...failure, effectUnknown: true }, review }, true);
      process.exit(1);
    }
    const { stack, message } = failure.error;
    logger.error({ stack }, `An error was thrown outside any attempt; look for a missing await. ${message}`);
  }
}

/** Blocks until the pipe has taken all of it. */
function send(news: ToWorker): void {
  const bytes = Buffer.from(toLine(news));
  try {
    for (let written = 0; written < bytes.length; ) written += writeSync(FD.news, bytes, written);
  } catch {
    // The worker is dead, and there is nobody left to tell.
    killOwnGroup();
  }
}

const lineAt = (level: keyof Logger) => (fields: object, message: string) =>
  send({ kind: "line", level, fields, message });

const logger: Logger = { debug: lineAt("debug"), info: lineAt("info"), warn: lineAt("warn"), error: lineAt("error") };

function checkAgreement({ jobs, target, keyring }: Settings, { configFile, expected }: ChildSetUp): void {
  const missing = expected.jobs.find((name) => !jobs.get(name)?.run);
  if (missing !== undefined) {
    throw new UsageError(
      `${configFile} has no handler for "${missing}". List the job there, and import the module that calls implement.`,
    );
  }
  if (target.location !== expected.location) {
    throw new UsageError(`${configFile} names another database than the worker's Pool. Make the Pool in that file.`);
  }
  if (expected.canSeal && !keyring.canSeal) {
    throw new UsageError(`${configFile} lacks the worker's encryptionKeys. Give them in that file.`);
  }
}

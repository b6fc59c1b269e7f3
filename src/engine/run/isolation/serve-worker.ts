import { writeSync } from "node:fs";
import { Socket } from "node:net";
import { QueueFullError, UsageError } from "../../../base/errors.js";
import type { Logger } from "../../../base/logger.js";
import { scrubAndCut } from "../../../base/secrets/scrub.js";
import type { StoredValue } from "../../../base/values/stored-value.js";
import { messageText } from "../../job/classify/error-text.js";
import { describeFailure } from "../../job/failure.js";
import { openStore } from "../../schema/open.js";
import type { Settings } from "../../settings.js";
import { type Assignment, attemptEnded, type HandlerEnd, Stop, type WorkerLink } from "../link.js";
import { currentOrigin } from "../origin.js";
import { recentSecrets } from "../recent-secrets.js";
import { runHandler } from "../run-handler.js";
import type { HandlerHost } from "../running-handler.js";
import type { Position } from "../steps/journal.js";
import { killOwnGroup, startGuard } from "./guard.js";
import { CHILD_MARK, type ChildSetUp, FD, readMessages, type ToChild, type ToWorker, toLine } from "./protocol.js";

/** The worker kills first. The child's own alarm is for a worker that is blocked or frozen. */
const WORKER_ALLOWANCE_MS = 1_000;

const MOVE_EVERY_MS = 20;

/** Shared by all attempts of a child, so that a late answer cannot be taken for another's. */
let lastCall = 0;

const lineAt = (level: keyof Logger) => (fields: object, message: string) =>
  send({ kind: "line", level, fields, message });

const logger: Logger = { debug: lineAt("debug"), info: lineAt("info"), warn: lineAt("warn"), error: lineAt("error") };

/** Loads a config file and checks it, with these of the worker's options in place of the file's. */
type LoadSettings = (
  configFile: string,
  overrides: { environment: string; logger: Logger; database?: string; schema: string; encryptionKeys?: false },
) => Promise<Settings>;

/** The life of a child process: it loads the config, then runs one attempt after another for its worker. */
export function serveWorker(loadSettings: LoadSettings): void {
  Object.defineProperty(globalThis, CHILD_MARK, { value: true });
  // A process manager may signal every process of a service. It is for the worker to say when its jobs stop.
  for (const signal of ["SIGINT", "SIGTERM"] as const) process.on(signal, () => {});

  let hear: ReturnType<typeof setUpChild> | undefined;
  // Retired, or its worker is dead. The application's exit hooks run first.
  const leave = () => process.on("exit", killOwnGroup).exit(0);
  const orders = new Socket({ fd: FD.orders }).on("close", leave).on("error", leave);
  readMessages<ToChild>(orders, (order) => {
    if (order.kind === "set-up") hear = setUpChild(order.setUp, loadSettings);
    else hear?.(order);
  });
}

/** Starts the guard and loads the config. Returns the function that carries out the worker's further orders. */
function setUpChild(setUp: ChildSetUp, loadSettings: LoadSettings) {
  const { configFile, database, schema, environment, expected, maxMemoryBytes, graceMs } = setUp;
  const guard = startGuard(maxMemoryBytes);
  let host: HandlerHost | undefined;
  let running: { task: Assignment; link: ChildLink } | undefined;
  /** Halfway from the size at the start to the cap: the next job must not pay for what earlier ones left. */
  let spentAboveBytes = Number.POSITIVE_INFINITY;

  async function load(): Promise<void> {
    // First, because a config can spin as it loads.
    await guard.started;
    const settings = await loadSettings(configFile, {
      schema,
      environment,
      logger,
      ...(database !== null && { database }),
      ...(!expected.canSeal && { encryptionKeys: false }),
    });
    checkAgreement(settings, setUp);
    host = { settings, transactions: openStore(settings.target, logger) };
    if (maxMemoryBytes !== null) spentAboveBytes = (process.memoryUsage.rss() + maxMemoryBytes) / 2;
    send({ kind: "ready" });
  }

  async function run(task: Assignment, hardMs: number): Promise<void> {
    const link = new ChildLink((step, ms) => guard.killAfter(ms + graceMs, { kind: "timeout", step, ms }));
    running = { task, link };
    const lastWords = { kind: "timeout", step: null, ms: hardMs } as const;
    const callOff = guard.killAfter(hardMs + graceMs + WORKER_ALLOWANCE_MS, lastWords);
    const end = await runHandler(host as HandlerHost, task, link, link.stop);
    callOff();
    // After a stop or a timeout, work that ignores its signal may still be going on.
    const unsettled = link.stop.reason !== undefined || end.outcome === "timed-out";
    finish(link, end, unsettled || process.memoryUsage.rss() > spentAboveBytes);
  }

  function finish(link: ChildLink, end: HandlerEnd, spent: boolean): void {
    link.flush();
    link.over = true;
    running = undefined;
    send({ kind: "ended", end, spent });
  }

  function stray(thrown: unknown, uncaught: boolean): void {
    if (!host) {
      send({ kind: "unfit", reason: scrubAndCut(messageText(thrown), 2_000) });
      process.exit(1);
    }
    const origin = currentOrigin();
    // The attempt that it came from has heard of it. What an earlier job left behind must not fail the one that runs now.
    if (origin && (origin.attempt.ended || !uncaught)) return;
    const secretValues = recentSecrets();
    const failure = describeFailure(thrown, { secretValues, step: running?.link.step ?? null, now: Date.now() });
    if (running) {
      // A handler whose callback has thrown may never end, and here it can be stopped.
      const review = origin?.attempt.fault?.next === "review";
      finish(running.link, { outcome: "failed", failure: { ...failure, effectUnknown: true }, review }, true);
      process.exit(1);
    }
    const { stack, message } = failure.error;
    logger.error({ stack }, `An error was thrown outside any attempt; look for a missing await. ${message}`);
  }

  // Node would print these raw, with whatever secrets the error holds.
  process.on("uncaughtException", (error) => stray(error, true));
  process.on("unhandledRejection", (error) => stray(error, false));
  process.on("exit", () => running?.link.flush());
  void load();
  return (order: Exclude<ToChild, { kind: "set-up" }>) => {
    if (order.kind === "run") void run(order.task, order.hardMs);
    else running?.link.hear(order);
  };
}

/** The handler's end of the link, in a child: it passes each call on to the worker. */
class ChildLink implements WorkerLink {
  readonly stop = new Stop();
  /** Once set, the worker would take a message for the next attempt's. */
  over = false;
  step: string | null = null;
  readonly #waiting = new Map<number, { resolve(value: unknown): void; reject(error: unknown): void }>();
  #unsent: Parameters<WorkerLink["moved"]> | undefined;
  #sentAt = Number.NEGATIVE_INFINITY;
  #timer: NodeJS.Timeout | undefined;

  constructor(readonly guardStep: WorkerLink["guardStep"]) {}

  /** Paced by the clock, because no timer fires in a tight loop. The timer sends only what is left at the end. */
  moved(position: Position | null, checkpoint: StoredValue | null): void {
    if (this.over) return;
    this.#unsent = [position ?? this.#unsent?.[0] ?? null, checkpoint ?? this.#unsent?.[1] ?? null];
    if (performance.now() - this.#sentAt >= MOVE_EVERY_MS) this.flush();
    else this.#timer ??= setTimeout(() => this.flush(), MOVE_EVERY_MS);
  }

  noteKeyed(keyed: boolean): void {
    if (!this.over) send({ kind: "keyed", keyed });
  }

  called(...args: Parameters<WorkerLink["called"]>): void {
    if (!this.over) send({ kind: "called", args });
  }

  async ask(name: string, args: readonly unknown[]): Promise<unknown> {
    if (name === "startStep" || name === "endStep" || name === "openWait") this.step = (args[1] as Position).step;
    if (this.over) throw attemptEnded();
    const call = ++lastCall;
    this.flush();
    send({ kind: "request", call, name, args, step: this.step });
    return await new Promise((resolve, reject) => this.#waiting.set(call, { resolve, reject }));
  }

  strayed(...args: Parameters<WorkerLink["strayed"]>): void {
    send({ kind: "strayed", args });
  }

  log(level: keyof Logger, fields: object, message: string): void {
    send({ kind: this.over ? "line" : "log", level, fields, message });
  }

  flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (!this.#unsent) return;
    send({ kind: "moved", args: this.#unsent });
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

import { inspect, isDeepStrictEqual } from "node:util";
import type { JobWithResult } from "../admin/api.js";
import type { Config } from "../app/config.js";
import { UsageError } from "../base/errors.js";
import { checkFunction, readOptions, readRecord } from "../base/options.js";
import { counted } from "../base/phrases.js";
import type { Job } from "../engine/job/job.js";
import { type CrashPoint, crashPoints } from "./faults.js";
import { openTestWarden, type TestWarden, type TestWardenOptions, testReaders } from "./test-warden.js";

const MOST_WAITS = 100;
const LOOK_EVERY_MS = 60_000;
/** Time for follow-ups with a short delay, which would otherwise run only in the trials that wait for a retry. */
const AFTERMATH = "10m";

/** The last argument of `checkRetrySafety`. */
export interface RetryCheckOptions extends TestWardenOptions {
  /** Puts the world back as it was before the job: empties the mocks and tables. It is called before each trial. */
  reset(): unknown;
  /** What the job has done to the world, as plain data: the mails sent, the rows written. */
  effects(): unknown;
}

/** One crash, and what came of it. */
interface Trial {
  /** Null for a crash after the handler has returned. */
  step: string | null;
  crash: CrashPoint;
  /** `review` says that jobwarden did not run the job again, and left it to a person. */
  verdict: "safe" | "review" | "unsafe";
  /** What `effects` gave afterwards. */
  effects: unknown;
  /** Set if the job did not end as it does without a crash. */
  failure: string | null;
}

/** What `checkRetrySafety` has found. */
export interface RetryReport {
  /** No crash changed the effects or the way that the job ends, apart from those left to a person. */
  safe: boolean;
  /** The findings for a person to read. */
  text: string;
  trials: Trial[];
}

type Crash = Pick<Trial, "step" | "crash">;

/**
 * Crashes a job after each of its steps, both before and after the step is on record, and lets it run again.
 * It is safe to retry if its effects are then the same as without a crash.
 */
export async function checkRetrySafety<Given, Input>(
  config: Config,
  job: Job<Given, Input> | string,
  input: NoInfer<Given>,
  options: RetryCheckOptions,
): Promise<RetryReport> {
  const names = [...Object.keys(testReaders), "reset", "effects"];
  const { reset, effects, ...given } = readOptions(options, "checkRetrySafety", names);
  checkFunction(reset, "checkRetrySafety: reset");
  checkFunction(effects, "checkRetrySafety: effects");
  // The jobs of schedules would add effects of their own while a retry is waited for.
  const unscheduled = { ...readRecord(config, "Config"), schedules: undefined };

  async function trial(crash: Crash | null) {
    await options.reset();
    const ended: [jobId: string, step: string][] = [];
    const warden = await openTestWarden(unscheduled, given, {
      stepEnded: (...each) => ended.push(each),
      triesRepeats: true,
    });
    try {
      if (crash) warden.inject(job, { step: crash.step ?? undefined, crash: crash.crash });
      const view = await finish(warden, await warden.run(job, input), crash !== null);
      await warden.advance(AFTERMATH);
      const steps = new Set(ended.filter(([jobId]) => jobId === view.id).map(([, step]) => step));
      return { view, steps, effects: structuredClone(await options.effects()) };
    } finally {
      await warden.close();
    }
  }

  const clean = await trial(null);
  const { name, state } = clean.view;
  if (state !== "succeeded" && state !== "dismissed") {
    throw new UsageError(`checkRetrySafety: "${name}" does not finish even without a crash. ${endOf(clean.view)}`);
  }
  if (clean.effects === undefined) {
    throw new UsageError(
      "checkRetrySafety: effects returned nothing, so no crash could show. Return what the job did.",
    );
  }
  const again = await trial(null);
  if (!isDeepStrictEqual(again.effects, clean.effects)) {
    throw new UsageError(
      `checkRetrySafety: two runs without a crash have different effects, ${show(clean.effects)} and ` +
        `${show(again.effects)}. Let reset undo all of them, and keep times, random ids and idempotency keys out.`,
    );
  }

  const crashes: Crash[] = [...clean.steps].flatMap((step) => crashPoints.map((crash) => ({ step, crash })));
  const trials: Trial[] = [];
  for (const crash of [...crashes, { step: null, crash: "before-record" } as const]) {
    const { view, effects } = await trial(crash);
    const review = view.deadReason === "review";
    const failure = review || view.state === state ? null : endOf(view);
    const same = failure === null && isDeepStrictEqual(effects, clean.effects);
    trials.push({ ...crash, verdict: review ? "review" : same ? "safe" : "unsafe", effects, failure });
  }
  return reportOf(name, clean.effects, trials);
}

/** A job that a crash has cost its last attempt is requeued, as a person would do with a clear conscience. */
async function finish(warden: TestWarden, first: JobWithResult, crashed: boolean): Promise<JobWithResult> {
  let view = first;
  for (let waits = 0; waits < MOST_WAITS; waits++) {
    const outOfAttempts = view.state === "dead" && view.deadReason !== "review";
    if (crashed && outOfAttempts && view.attempts.at(-1)?.outcome === "lost") {
      await warden.dead.requeue({ ids: [view.id] });
      await warden.drain();
    } else if (view.state === "queued" || view.state === "running") {
      const dueInMs = Date.parse(view.runAt) - warden.now().getTime();
      await warden.advance(dueInMs > 0 ? dueInMs : LOOK_EVERY_MS);
    } else {
      break;
    }
    view = (await warden.getJob(view.id)) as JobWithResult;
  }
  return view;
}

function endOf({ state, attempts }: JobWithResult): string {
  const error = attempts.at(-1)?.error;
  return error ? `The job is ${state}: ${error.message}` : `The job is ${state}.`;
}

function reportOf(job: string, expected: unknown, trials: Trial[]): RetryReport {
  const unsafe = trials.filter(({ verdict }) => verdict === "unsafe");
  const tried = `${trials.length} ${trials.length === 1 ? "crash" : "crashes"}`;
  const lines = [
    unsafe.length === 0
      ? `"${job}" is safe to retry: ${tried} did no harm.`
      : `"${job}" is not safe to retry: ${unsafe.length} of ${tried} changed what it does.`,
    `Effects without a crash: ${show(expected)}`,
    "",
    ...trials.flatMap(describe),
  ];
  const reviews = trials.filter(({ verdict }) => verdict === "review").length;
  if (reviews > 0) lines.push("", `In ${counted(reviews, "case")} the job waits for a person, as a dead letter.`);
  const [first] = unsafe;
  if (first) lines.push("", advice(first, unsafe));
  return { safe: unsafe.length === 0, text: lines.join("\n"), trials };
}

function show(effects: unknown): string {
  return inspect(effects, { depth: 6, breakLength: Number.POSITIVE_INFINITY, compact: true, maxArrayLength: 20 });
}

function describe({ step, crash, verdict, effects, failure }: Trial): string[] {
  const what = step === null ? "the handler" : `"${step}"`;
  const when = crash === "before-record" ? ", before its record" : " and its record";
  const head = `  ${(verdict === "unsafe" ? "UNSAFE" : verdict).padEnd(6)}  crash after ${what}${when}`;
  if (verdict !== "unsafe") return [head];
  return [head, `          effects: ${show(effects)}`, ...(failure === null ? [] : [`          ${failure}`])];
}

function advice({ step }: Trial, unsafe: readonly Trial[]): string {
  // With a step on record, or the whole handler done, a retry repeats only what no finished step covers.
  return unsafe.some((trial) => trial.step === null || trial.crash === "after-record")
    ? "Code outside a step runs again on every attempt. Move each effect into a ctx.step of its own."
    : `A step such as "${step}" runs again until its end is on record. Pass its idempotencyKey to the service, ` +
        "write through ctx.transaction, or mark it atMostOnce.";
}

import { isDeepStrictEqual } from "node:util";
import type { JobWithResult } from "../admin/inspect/job-record.js";
import type { Config } from "../app/config.js";
import { UsageError } from "../base/errors.js";
import { checkFunction, readOptions, readRecord } from "../base/options.js";
import type { Job } from "../engine/job/job.js";
import { type CrashPoint, crashPoints } from "./faults.js";
import { type RetryReport, reportOf, show } from "./retry-report.js";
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

interface Crash {
  step: string | null;
  crash: CrashPoint;
}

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
  const { reset, effects, ...given } = readOptions(options, "checkRetrySafety", [
    ...Object.keys(testReaders),
    "reset",
    "effects",
  ]);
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
  const trials: RetryReport["trials"] = [];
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

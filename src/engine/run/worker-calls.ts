import { formatDuration } from "../../base/duration.js";
import { UsageError } from "../../base/errors.js";
import { command } from "../../base/phrases.js";
import type { Bucket } from "../../base/token-bucket.js";
import type { StoredValue } from "../../base/values/stored-value.js";
import { reserveTokens, returnTokens } from "../claim/limits/queries.js";
import { publishedAdmission, untilAdmitted } from "../enqueue/backpressure/limits.js";
import { publishedPolicy } from "../job/find-job.js";
import type { Enqueued } from "../job/new-job.js";
import { ownFailure } from "../settle/ending.js";
import type { Emitted, NewEvent } from "../wait/events.js";
import { attemptFields } from "./attempt-log.js";
import type { RequestHost, Requests } from "./link.js";
import { type JournalEntry, type Position, type StepRecord, stepEntry } from "./steps/journal.js";
import { readResults } from "./steps/journal-reads.js";
import { writeEntries } from "./steps/journal-writes.js";
import type { OnceKeyAnswer } from "./steps/once-key.js";
import {
  addFollowUps,
  type FollowUp,
  keepInput,
  type OnceStep,
  readFollowUps,
  settleOnceKey,
  startOnceStep,
} from "./steps/queries.js";
import { NOTED_THROTTLE_MS, throttleNote } from "./throttle-note.js";
import { openWait } from "./waits/open-wait.js";

const REVIEW_RECHECK_MS = 30_000;
const THROTTLE_LOOK_MS = 100;
const LONG_THROTTLE_MS = 10_000;

/** Whether a step may run. With a `onceKey`, another job may have done it. */
type StepStart = Extract<OnceKeyAnswer, { action: "run" | "reuse" | "taken" }>;

/** The worker's half of the calls on `ctx`. A new call adds one entry here, which isolated handlers can then ask too. */
export const requests = {
  startStep,
  endStep,
  openWait,
  enqueue,
  emit,
  throttle,
  note: (host, entries: readonly JournalEntry[]) => host.saveFailure(entries),
  /** The results of finished steps that did not come with the journal. A long replay is not stuck. */
  results(host, steps: readonly string[]) {
    host.moved(null, null);
    return host.whileHeld(() => host.services.db.read(() => readResults(host.attempt, steps)));
  },
  /** Stores what the schema made of the input, so that later attempts get the same. */
  async keepInput(host, input: StoredValue) {
    await host.whileHeld(async () => (await host.services.db.write(() => keepInput(host.attempt, input))) || null);
  },
  earlierFollowUps: (host, most: number) =>
    host.whileHeld(() => host.services.db.read(() => readFollowUps(host.attempt.id, most))),
  /** The limits of a queue that the handler's config does not know. */
  publishedAdmission: (host, queue: string) => host.retry(async () => publishedAdmission(host.services.db, queue)),
  /** The workers' definition of a job that the handler's config has no handler for. */
  publishedPolicy: (host, name: string) => host.retry(async () => publishedPolicy(host.services.db, name)),
} satisfies Requests;

/** Resolves once the start is committed, with the notes. It waits while another job is at a step with the same `onceKey`. */
async function startStep(
  host: RequestHost,
  step: StepRecord,
  position: Position,
  notes: readonly JournalEntry[],
): Promise<StepStart> {
  const { attempt, services } = host;
  const { onceKey } = step;
  attempt.stop.throwIfStopped();
  if (onceKey === null) {
    await host.save(position, [...notes, stepEntry(step, null)]);
    return { action: "run" };
  }
  await host.save(position, notes);
  for (let pauseMs = 25; ; pauseMs = Math.min(2 * pauseMs, 1_000)) {
    const answer = await askForKey(host, { ...step, onceKey });
    if (answer.action === "run" || answer.action === "reuse" || answer.action === "taken") return answer;
    if (answer.action === "wait-for-review") {
      const message = `Job ${answer.jobId} may have done this step, with the same onceKey. This job waits until a person has said.`;
      services.logger.warn({ ...attemptFields(attempt), step: step.name }, message);
      const advice = `${message} See ${command("why", answer.jobId)}.`;
      const cause = ownFailure("WaitsForReview", advice, "other", step.name).error;
      attempt.interrupt({ outcome: "snoozed", waitMs: REVIEW_RECHECK_MS, cause });
    }
    if (answer.action === "review") {
      const message = `Job ${answer.jobId} started this step with the same onceKey, and whether it had its effect is unknown.`;
      const failure = ownFailure("StepInDoubt", message, "other", step.name);
      attempt.interrupt({ outcome: "failed", failure, review: true });
    }
    attempt.stop.throwIfStopped();
    // Waiting for another job is not being stuck; that one has its own timeouts.
    host.moved(null, null);
    await services.clock.sleep(pauseMs);
    attempt.stop.throwIfStopped();
  }
}

function askForKey(host: RequestHost, step: OnceStep): Promise<OnceKeyAnswer> {
  let doubt: OnceKeyAnswer | undefined;
  return host.whileHeld(() =>
    host.services.db.write(function* () {
      const answer = yield* startOnceStep(host.services.db.dialect, host.attempt, step);
      if (answer?.action === "review") doubt = answer;
      // Taking over a doubt makes the key this job's own, so asking again after a lost reply would clear it to run.
      return answer?.action === "run" ? (doubt ?? answer) : answer;
    }),
  );
}

/** A null value says that the step failed, and that it is safe to run again. */
async function endStep(
  host: RequestHost,
  step: StepRecord,
  position: Position,
  value: StoredValue | null,
): Promise<void> {
  if (value) host.advanced = true;
  const entries = [stepEntry({ ...step, atMostOnce: step.atMostOnce && value !== null }, value)];
  // A step that hands on a snooze has no value either, and the handler has then left it.
  const failed = value === null && position.step === step.name;
  if (step.onceKey === null) return failed ? host.saveFailure(entries) : host.save(position, entries);
  const fence = host.attempt;
  await host.whileHeld(() =>
    host.services.db.write(function* () {
      const held = yield* writeEntries(host.services.db.dialect, fence, entries, failed ? null : 0);
      if (held) yield* settleOnceKey(fence.id, step.name, value);
      return held || null;
    }),
  );
  if (!failed) host.moved(position, null);
}

function enqueue(host: RequestHost, followUps: readonly FollowUp[]): Promise<Enqueued[]> {
  const { db } = host.services;
  const jobs = followUps.map((each) => each.job);
  let tries = 0;
  return untilAdmitted(db, true, () => {
    // Waiting for room is not being stuck, and a refused transaction takes its own sign of life with it.
    if (tries++ > 0) host.moved(null, null);
    return host.writeJobs(jobs, () => addFollowUps(db.dialect, host.attempt, followUps));
  });
}

async function emit(host: RequestHost, event: NewEvent): Promise<Emitted> {
  const { attempt, services } = host;
  attempt.stop.throwIfStopped();
  return await host.whileHeld(() => services.db.writeEvent(event, attempt));
}

/** Resolves once these tokens of a shared rate are the handler's. */
async function throttle(host: RequestHost, name: string, bucket: Bucket, count: number): Promise<void> {
  const { attempt } = host;
  const { db, clock } = host.services;
  const key = `throttle ${name}`;
  attempt.stop.throwIfStopped();
  const waitMs = await host.retry(() => db.write(() => reserveTokens(key, bucket, count)));
  if (waitMs >= LONG_THROTTLE_MS) {
    host.log("info", { throttle: name }, `Waiting ${formatDuration(Math.ceil(waitMs))} at the throttle "${name}".`);
  }
  const readyAt = clock.now() + waitMs;
  try {
    if (waitMs >= NOTED_THROTTLE_MS) await host.saveFailure([throttleNote(attempt, name, waitMs)]);
    while (clock.now() < readyAt) {
      if (attempt.over || attempt.stop.reason) {
        throw attempt.stop.reason ?? new UsageError("The attempt has ended. Await ctx.throttle.");
      }
      // A long wait for a token is not being stuck. Short ones do not count, so a loop that only throttles still is.
      if (waitMs > host.flushMs) host.moved(null, null);
      await clock.sleep(Math.min(readyAt - clock.now(), THROTTLE_LOOK_MS));
    }
  } catch (error) {
    await db.write(() => returnTokens(key, count));
    throw error;
  }
  attempt.stop.throwIfStopped();
}

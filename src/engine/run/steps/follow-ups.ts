import { UsageError } from "../../../base/errors.js";
import { encode } from "../../../base/values/codec.js";
import { inputAsGiven, optionsAsGiven } from "../../enqueue/as-given.js";
import { limitJobs } from "../../enqueue/backpressure/limits.js";
import { readInputs } from "../../enqueue/client.js";
import { prepareJobs } from "../../enqueue/prepare-job.js";
import { sendTraced } from "../../enqueue/producer.js";
import type { JobContext } from "../../job/job.js";
import { type Enqueued, type NewJob, withTrace } from "../../job/new-job.js";
import type { ProgressTracker } from "../progress.js";
import { derivedKey, type RunningHandler } from "../running-handler.js";
import { HEAPS } from "../write-turns.js";
import {
  type EarlierFollowUp,
  FollowUpRecord,
  type FollowUpTrail,
  knownAnswers,
  looseMarks,
  type Marks,
  type Request,
} from "./follow-up-marks.js";
import { trailOf, waitsLeftAt } from "./path.js";

/** A retry holds a job's follow-ups in memory, at a few kilobytes each. */
export const MOST_FOLLOW_UPS = 50_000 * HEAPS;

/** What must be read at the moment of the call, which may then wait for its turn. */
interface Moment {
  times: { startedAt: number; now: number }[];
  step: string | null;
  resumed: ProgressTracker["resumedFrom"];
  replaying: boolean;
}

/** Makes a handler's `ctx.enqueueMany`. `follow-up-marks.ts` says how a retry recognises its jobs. */
export function followUpsOf(handler: RunningHandler, progress: ProgressTracker): JobContext["enqueueMany"] {
  let history: Promise<FollowUpRecord> | undefined;
  const hasWaited = handler.task.journal.some((entry) => trailOf(entry).wait !== undefined);
  const isResume = hasWaited && waitsLeftAt(handler.task.journal).length > 0;
  let unanswered = 0;

  function enqueueMany(job: unknown, inputs: unknown, options?: object): Promise<Enqueued[]> {
    if (options && "tx" in options) throw new UsageError("ctx.enqueue takes no tx. Use warden.enqueue for that.");
    const given: unknown[] = [];
    for (const input of readInputs(inputs)) {
      if (unanswered + given.push(inputAsGiven(input)) > MOST_FOLLOW_UPS) throw tooMany();
    }
    const givenOptions = optionsAsGiven(options);
    const [now, today] = [Date.now(), handler.today()];
    const times = [{ startedAt: handler.startedAt, now }];
    // In the test kit `ctx.now()` reads another clock.
    if (handler.today !== Date.now) times.push({ startedAt: today, now: today });
    const step = handler.enqueuingStep() ?? null;
    const resumed = progress.resumedFrom;
    const replaying = isResume && !handler.steps?.hasComeBack;
    unanswered += given.length;
    return handler
      .trackedCalls()
      .writes.take(() =>
        add(job, given, givenOptions, { times, step, resumed, replaying }).finally(() => (unanswered -= given.length)),
      );
  }

  async function add(job: unknown, given: unknown[], options: object | undefined, moment: Moment): Promise<Enqueued[]> {
    const { settings, task, ask } = handler;
    const { times, step, resumed, replaying } = moment;
    const definition = await handler.findJob(job);
    const prepared = await prepareJobs(definition, given, options, settings.keyring, handler.inheritedRefs);
    const jobs = limitJobs(prepared, await handler.admissionOf(definition.policy.queue));

    const ownRefs = encode(options && "refs" in options ? options.refs : undefined, "refs");
    const { name, formerly = [] } = definition.policy;
    const marksOf = ({ key, refs }: NewJob, input: unknown): Request => {
      const text = encode(input, "The input");
      const loose = looseMarks(`${key}\n${ownRefs}\n${text}`, ...times);
      const under = (name: string): Marks => ({
        exact: derivedKey(task.uuid, step ?? "", name, JSON.stringify([key, refs]), text),
        steady: derivedKey(step ?? "", name, loose.steady),
        shape: derivedKey(step ?? "", name, loose.shape),
      });
      return { ...under(name), formerly: formerly.map(under) };
    };
    const marks = jobs.map((each, index) => marksOf(each, given[index]));
    history ??= ask("earlierFollowUps", MOST_FOLLOW_UPS + 1).then((earlier) => new FollowUpRecord(earlier));
    const record = await history;
    const isPast = (earlier: EarlierFollowUp) =>
      resumed?.step === earlier.step && earlier.position > 0 && earlier.position <= resumed.followUps;
    const loose = step === null ? name : undefined;
    const matches = record.match(marks, isPast, replaying && step === null ? [...formerly, name] : []);
    const send = (trace?: string) =>
      ask(
        "enqueue",
        matches.map(({ fingerprint, position, twin }, index) => {
          const { steady, shape } = marks[index] as Marks;
          const trail = JSON.stringify({ steady, shape, snoozes: record.snoozes, loose } satisfies FollowUpTrail);
          return { job: withTrace(jobs[index] as NewJob, trace), fingerprint, position, step, trail, twin };
        }),
      );
    try {
      if (record.size > MOST_FOLLOW_UPS) throw tooMany();
      // A job that waits asks again at each resume, which must not cost a write for every follow-up so far.
      const known = hasWaited ? knownAnswers(matches) : null;
      const answers = known ?? (await sendTraced(handler, definition.policy, send));
      for (const { position } of matches) progress.noteFollowUp(position);
      return answers;
    } catch (error) {
      for (const [index, match] of matches.entries()) record.giveBack(marks[index] as Marks, match);
      throw error;
    }
  }

  return (job, inputs, options) => {
    handler.trackedCalls().writes.throwIfFull();
    return handler.track("ctx.enqueue", () => enqueueMany(job, inputs, options));
  };
}

function tooMany(): UsageError {
  return new UsageError(
    `A job can enqueue at most ${MOST_FOLLOW_UPS.toLocaleString("en")} jobs with a heap of this size. For more, use ctx.enqueueBatch.`,
  );
}

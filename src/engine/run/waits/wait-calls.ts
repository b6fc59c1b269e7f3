import type { StandardSchemaV1 } from "@standard-schema/spec";
import { MAX_DURATION_MS, parseDuration } from "../../../base/duration.js";
import { UsageError } from "../../../base/errors.js";
import { asGiven, type Reader, type Readers, readAll, readFlag } from "../../../base/options.js";
import type { When } from "../../../base/time.js";
import { parseWhen } from "../../../base/time.js";
import { encode } from "../../../base/values/codec.js";
import { inputAsGiven, optionsAsGiven } from "../../enqueue/as-given.js";
import { limitJobs } from "../../enqueue/backpressure/limits.js";
import { validate } from "../../enqueue/job-input.js";
import { prepareJobs } from "../../enqueue/prepare-job.js";
import { sendTraced } from "../../enqueue/producer.js";
import { refuseDebounced } from "../../job/debounce.js";
import { readSchema } from "../../job/job-policy.js";
import { withTrace } from "../../job/new-job.js";
import type { CallOptions, WaitCalls, WaitForOptions } from "../../job/wait-types.js";
import { readEventKey } from "../../wait/events.js";
import { MAX_CHILDREN } from "../../wait/wait.js";
import { derivedKey, type RunningHandler } from "../running-handler.js";
import { withoutTimes } from "../steps/follow-up-marks.js";
import { digest } from "../steps/journal.js";
import { readFormerly as formerly } from "../steps/step.js";
import { invalidEvent, resultsOf, timedOut } from "./outcomes.js";
import type { WaitPlan, Waits } from "./waits.js";

const readUntil: Reader<When> = (value, what) => {
  // `due - Date.now()` is negative once that time has come, as it has at every replay.
  const when =
    typeof value === "number"
      ? { fromNowMs: parseDuration(Math.max(0, value), what) }
      : parseWhen(value, what, "ahead");
  if ("time" in when && when.time > Date.now() + MAX_DURATION_MS)
    throw new UsageError(`${what} is more than ten years away.`);
  return when;
};

const waitForReaders = {
  timeout(value, what) {
    if (value !== undefined) return readUntil(value, what);
    throw new UsageError(
      `${what} is required, so that no job waits unheard for ever. Give one, as in { timeout: "2d" }.`,
    );
  },
  schema: readSchema,
  optional: readFlag,
  formerly,
} satisfies Readers<WaitForOptions>;

const callReaders = {
  priority: asGiven,
  refs: asGiven,
  expireAfter: asGiven,
  settled: readFlag,
  formerly,
} satisfies Readers<CallOptions>;

/** Makes a handler's `ctx.sleep`, `ctx.waitFor`, `ctx.call` and `ctx.callMany`: what each asks for, and what it gives. */
export function waitCallsOf(handler: RunningHandler, waits: Waits): WaitCalls {
  function sleepPlan(given: unknown, options: unknown): WaitPlan {
    const until = readUntil(given, "ctx.sleep: the time");
    return {
      ...readAll(options, "ctx.sleep", { formerly }),
      kind: "sleep",
      open: (send) => send({ kind: "sleep", until }),
      give: () => undefined,
    };
  }

  function eventPlan(givenKey: unknown, options: unknown): WaitPlan {
    const key = readEventKey(givenKey, "ctx.waitFor: the event's key");
    const { timeout, schema, optional, formerly } = readAll(options, "ctx.waitFor", waitForReaders);
    async function parse(step: string, data: unknown): Promise<unknown> {
      try {
        const secretValues = () => handler.vault.secretValues;
        return (await validate(schema as StandardSchemaV1, data, `The event "${key}"`, secretValues)).value;
      } catch (error) {
        throw invalidEvent(step, error);
      }
    }
    return {
      kind: "event",
      formerly,
      open: (send) => send({ kind: "event", key, until: timeout }),
      parse: schema && parse,
      give(outcome, step) {
        if ("data" in outcome) return outcome.data;
        if (optional) return null;
        throw timedOut(step, key);
      },
    };
  }

  function callPlan(
    what: string,
    job: unknown,
    inputs: unknown[],
    options: unknown,
    pick: (all: unknown[]) => unknown,
  ): WaitPlan {
    const { settled, formerly, ...rest } = readAll(options, what, callReaders);
    const ofJobs = optionsAsGiven(rest);
    return {
      kind: "jobs",
      formerly,
      async open(send) {
        const definition = await handler.findJob(job);
        refuseDebounced(definition.policy, what, "a call needs the result of its own input");
        const prepared = await prepareJobs(definition, inputs, ofJobs, handler.settings.keyring, handler.inheritedRefs);
        const jobs = limitJobs(prepared, await handler.admissionOf(definition.policy.queue));
        const sendAll = async (trace?: string) => ({
          created: jobs.length,
          duplicates: 0,
          state: await send({ kind: "jobs", jobs: jobs.map((each) => withTrace(each, trace)), settled }),
        });
        return (await sendTraced(handler, definition.policy, sendAll)).state;
      },
      // Data is what a person has given in place of the children's results.
      give: (outcome, step) =>
        "data" in outcome ? outcome.data : pick(resultsOf(step, outcome.children, settled, handler.vault)),
    };
  }

  const calls = {
    sleep: (name: unknown, until: unknown, options: unknown): Promise<unknown> =>
      waits.start(name, calls.sleep, () => sleepPlan(until, options)),
    waitFor: (name: unknown, key: unknown, options: unknown): Promise<unknown> =>
      waits.start(name, calls.waitFor, () => eventPlan(key, options)),
    call: (name: unknown, job: unknown, input: unknown, options: unknown): Promise<unknown> =>
      waits.start(name, calls.call, () => callPlan("ctx.call", job, [inputAsGiven(input)], options, ([only]) => only)),
    callMany: (name: unknown, job: unknown, inputs: unknown, options: unknown): Promise<unknown> =>
      waits.start(name, calls.callMany, () => {
        const given = readManyInputs(inputs);
        const mark = derivedKey(handler.task.uuid, markInputs(given));
        return { ...callPlan("ctx.callMany", job, given, options, (all) => all), inputs: mark };
      }),
  };
  return calls as WaitCalls;
}

/** A time is left out, since it is often the present one. */
function markInputs(inputs: readonly unknown[]): string {
  return inputs.reduce<string>((mark, input) => digest(mark + withoutTimes(encode(input, "The input")), 22), "");
}

function readManyInputs(inputs: unknown): unknown[] {
  if (typeof inputs !== "object" || inputs === null || !(Symbol.iterator in inputs)) {
    throw new UsageError("ctx.callMany takes an array of inputs. For one input, use ctx.call.");
  }
  const all: unknown[] = [];
  for (const input of inputs as Iterable<unknown>) {
    if (all.push(inputAsGiven(input)) > MAX_CHILDREN) {
      throw new UsageError(
        `ctx.callMany takes at most ${MAX_CHILDREN.toLocaleString("en")} inputs. For more, use ctx.enqueueBatch.`,
      );
    }
  }
  return all;
}

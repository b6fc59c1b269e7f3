import { types } from "node:util";
import { UsageError } from "../../../base/errors.js";
import { counted } from "../../../base/phrases.js";
import { isThenable } from "../../../base/promises.js";
import { copiesOf } from "../../../base/secrets/scrub.js";
import { storeResult } from "../../../base/values/stored-result.js";
import { handlerInput } from "../../enqueue/job-input.js";
import { detailsOf } from "../../job/assert-ok.js";
import { failureIn, isListFailure } from "../../job/classify/returned.js";
import { describeFailure } from "../../job/failure.js";
import { PermanentError } from "../../job/handler-errors.js";
import type { JobContext } from "../../job/job.js";
import type { JobDefinition } from "../../job/job-definition.js";
import type { Failure, JobError } from "../../job/job-error.js";
import { type Meta, openMeta } from "../../job/meta.js";
import { listenForCalls } from "../calls/channels.js";
import { hiddenFailureOf } from "../hidden-failure.js";
import type { HandlerEnd } from "../link.js";
import { withMiddleware } from "../middleware.js";
import { nextTurn, runAttempt } from "../origin.js";
import { rememberSecrets } from "../recent-secrets.js";
import { ReturnedDecision, throwIfFailure } from "../returned.js";
import { isMissingKey } from "../run-handler.js";
import { type HandlerHost, RunningHandler } from "../running-handler.js";
import { type CallLink, isLive, type Member } from "./call-link.js";
import { runManyContext } from "./context.js";
import { storedInputs, withoutInputs } from "./others-inputs.js";
import { sharedMeta } from "./shared-meta.js";

/** A job whose input has been opened and checked. */
interface Loaded extends Member {
  input: unknown;
  meta: Meta;
  secretValues: readonly string[];
}

/** What `runMany` has given for one input. */
type Answer = { value: unknown } | { thrown: unknown };

/** Runs one call in this process and ends each of its jobs. `called` hears which of them the handler gets. */
export function runMany(host: HandlerHost, link: CallLink, called: (members: readonly Member[]) => void): void {
  const { settings } = host;
  const { task } = link.members[0] as Member;
  const job = settings.jobs.get(task.name) as JobDefinition;
  const refs = link.members.length > 1 ? null : task.refs;
  const handler = new RunningHandler(host, job, { ...task, refs }, link, link.attempt.stop);
  if (settings.outgoingCalls) listenForCalls();
  const start = async () => {
    const members = await loadAll(handler, link.members);
    if (members.length === 0) return;
    link.attempt.members = members;
    called(members);
    handler.meta = sharedMeta(members.map(({ meta }) => meta));
    const calling = settings.middleware.length > 0 ? callWrapped(handler, members) : call(handler, members);
    const ends = await calling.catch((thrown) => failAll(handler, members, thrown));
    // A late stray error is told to a person unless every job runs again anyway.
    handler.ended = ends.every(({ outcome }) => outcome === "failed") ? "failed" : "succeeded";
    for (const [index, member] of members.entries()) member.end(ends[index] as HandlerEnd);
  };
  void runAttempt(handler, settings.tracing ? settings.tracing.bind(start) : start);
}

/** Ends the jobs whose input cannot be used, and those that have been told to stop meanwhile. */
async function loadAll(handler: RunningHandler, members: readonly Member[]): Promise<Loaded[]> {
  const pending = members.map((member) => load(handler, member));
  const all = pending.some(isThenable) ? await Promise.all(pending) : (pending as (Loaded | null)[]);
  const loaded = all.filter((member) => member !== null);
  for (const member of loaded) if (!isLive(member)) member.end({ outcome: "unstarted" });
  const secretValues = [...new Set(loaded.flatMap((member) => member.secretValues))];
  // So that it is prepared for masking once, and not for each job's error.
  Object.freeze(secretValues);
  handler.vault.secretValues = secretValues;
  rememberSecrets(secretValues);
  return loaded.filter(isLive);
}

function load({ job, settings }: RunningHandler, member: Member): Loaded | null | Promise<Loaded | null> {
  const { task, link, attempt, end } = member;
  let secretValues: readonly string[] = [];
  let meta: Meta = {};
  const accept = ({ value: input }: { value: unknown }) => ({ task, link, attempt, end, input, meta, secretValues });
  const refuse = (thrown: unknown) => {
    const error = isMissingKey(thrown) ? new PermanentError(thrown.message, { class: "auth" }) : thrown;
    const failure = describeFailure(error, { classify: job?.classify, secretValues, step: null, now: Date.now() });
    end({ outcome: "failed", failure });
    return null;
  };
  try {
    const opened = task.meta === "" ? undefined : openMeta(task.meta, settings.keyring);
    if (opened) meta = opened.value;
    const input = handlerInput(job as JobDefinition, task.input, {
      keyring: settings.keyring,
      onSecrets(values) {
        secretValues = opened ? values.concat(opened.secretValues) : values;
      },
      keep: async (kept) => void (await link.ask("keepInput", [kept])),
    });
    return isThenable(input) ? Promise.resolve(input).then(accept, refuse) : accept(input);
  } catch (thrown) {
    return refuse(thrown);
  }
}

/** Rejects if the call has failed as a whole. */
async function call(handler: RunningHandler, members: readonly Loaded[]): Promise<HandlerEnd[]> {
  const inputs = members.map(({ input }) => input);
  const tasks = members.map(({ task }) => task);
  const metas = members.map(({ meta }) => meta);
  const ctx = runManyContext(handler, tasks, metas);
  const returned: unknown = await handler.job?.run?.(inputs, ctx as unknown as JobContext);
  // `return inputs.map(async …)` has only started the work.
  const list = Array.isArray(returned) && returned.some(isThenable) ? await Promise.allSettled(returned) : returned;
  if (!Array.isArray(list)) throwIfFailure(list, "runMany");
  await nextTurn();
  if (handler.fault) throw handler.fault.thrown;

  const goesByPlace = Array.isArray(list) || handler.keyed;
  const mistake =
    mistakeIn(list, members.length, handler.decision !== undefined) ??
    (goesByPlace ? reorderingOf(inputs, members) : undefined);
  if (mistake) return endsOf(handler, members, () => ({ thrown: mistake }));
  if (Array.isArray(list)) return endsOf(handler, members, (index) => answerIn(list[index]));
  // Anything else, such as a driver's report, is no one job's result, and may hold the inputs of all.
  const answer = { value: ReturnedDecision.reportOf(list) && list };
  return endsOf(handler, members, () => answer);
}

/** The same inside the middleware, which may fail or log an error after the handler has returned. */
async function callWrapped(handler: RunningHandler, members: readonly Loaded[]): Promise<HandlerEnd[]> {
  const ends = await withMiddleware(handler, () => call(handler, members));
  await nextTurn();
  if (handler.fault) throw handler.fault.thrown;
  const hiddenFailure = ends.some((end) => "failure" in end) ? undefined : hiddenFailureAmong(handler, members);
  return ends.map((end) => (end.outcome === "succeeded" ? { ...end, hiddenFailure } : end));
}

function hiddenFailureAmong(handler: RunningHandler, members: readonly Loaded[]): JobError | undefined {
  const hidden = hiddenFailureOf(handler);
  return hidden && withoutInputs(hidden, storedInputs(members));
}

/** The handler has returned, so its work is done and smaller calls would only repeat it. */
function mistakeIn(returned: unknown, inputs: number, hasDecided: boolean): UsageError | undefined {
  const isList = Array.isArray(returned);
  if (isList && returned.length !== inputs) {
    return new UsageError(
      `runMany got ${counted(inputs, "input")} and returned a list of ${returned.length}, so it is unknown which of them ` +
        "succeeded. Return nothing, or one result or Error for each input.",
    );
  }
  const unplaced = isList ? undefined : errorWithin(returned, 3);
  if (unplaced) {
    return new UsageError(
      "runMany returned an Error inside something that is no list, so it is unknown which input has failed. " +
        "Return a list with one result or Error for each input.",
      { cause: unplaced },
    );
  }
  const isVerdict = (item: unknown) => {
    const answer = answerIn(item);
    return "value" in answer && ReturnedDecision.reportOf(answer.value) !== undefined;
  };
  if (!hasDecided || (isList ? returned : [returned]).some(isVerdict)) return undefined;
  return new UsageError(
    "runMany called ctx.dismiss or ctx.snooze and did not return what it gave, so it is unknown which input was meant. " +
      "Return it in that input's place in a list.",
  );
}

/** As in a Map by id, or `{ failed: [{ id, error }] }`. The value is not stored, so the error would leave no trace. */
function errorWithin(value: unknown, depth: number): Error | undefined {
  if (value instanceof Error || types.isNativeError(value)) return value;
  if (depth === 0) return undefined;
  for (const item of itemsOf(value)) {
    const error = errorWithin(item, depth - 1);
    if (error) return error;
  }
  return undefined;
}

/** Only of plain data: a client's own objects may hold errors that it has dealt with. It runs no getter. */
function itemsOf(value: unknown): Iterable<unknown> {
  if (Array.isArray(value) || value instanceof Map || value instanceof Set) return value.values();
  if (typeof value !== "object" || value === null) return [];
  if (![Object.prototype, null].includes(Object.getPrototypeOf(value))) return [];
  return Object.values(Object.getOwnPropertyDescriptors(value)).map((field) => field.value);
}

/** Results and keys belong to inputs by their place. After a sort in place, the handler may have meant either order. */
function reorderingOf(inputs: readonly unknown[], members: readonly Loaded[]): UsageError | undefined {
  const given = new Set(members.map(({ input }) => input));
  // Taking inputs off the list, or putting something else in their place, moves none.
  const hasMoved = (input: unknown, index: number) => !Object.is(input, members[index]?.input);
  if (inputs.length !== members.length || !inputs.some(hasMoved) || !inputs.every((input) => given.has(input))) {
    return undefined;
  }
  return new UsageError(
    "runMany changed the order of its list of inputs, so it is unknown which input each result or idempotency key " +
      "went with. Sort a copy, and return results in the order given.",
  );
}

/** An item may be what `Promise.allSettled` gives, and a failure in any form that `run` can return one. */
function answerIn(item: unknown): Answer {
  if (typeof item !== "object" || item === null) return { value: item };
  const { status, value, reason } = item as Record<string, unknown>;
  const isPair = () => Object.keys(item).length === 2;
  if (status === "rejected" && "reason" in item && isPair()) return { thrown: reason };
  if (status === "fulfilled" && "value" in item && isPair()) return answerIn(value);
  return failureIn(item) ?? { value: item };
}

async function endsOf(
  handler: RunningHandler,
  members: readonly Loaded[],
  answerAt: (index: number) => Answer,
): Promise<HandlerEnd[]> {
  const answers = members.map((_, index) => answerAt(index));
  const sharers = new Map<unknown, Loaded[]>();
  for (const [index, answer] of answers.entries()) {
    const member = members[index] as Loaded;
    if ("thrown" in answer && !sharers.get(answer.thrown)?.push(member)) sharers.set(answer.thrown, [member]);
  }
  await Promise.all([...sharers.keys()].map(detailsOf));
  const failures = new Map([...sharers].map(([thrown, own]) => [thrown, failureOf(handler, own, thrown)]));
  const hiddenFailure = sharers.size === 0 ? hiddenFailureAmong(handler, members) : undefined;
  return answers.map((answer, index): HandlerEnd => {
    if ("thrown" in answer) return { outcome: "failed", failure: failures.get(answer.thrown) as Failure };
    const decision = ReturnedDecision.reportOf(answer.value);
    if (decision) return decision;
    return { outcome: "succeeded", result: resultOf(handler, members[index] as Loaded, answer.value), hiddenFailure };
  });
}

/** Looking for the secrets of all inputs in each result would take long, and few results hold any. */
function resultOf({ vault }: RunningHandler, { link, secretValues }: Loaded, value: unknown): string | null {
  if (value === undefined) return null;
  const result = storeResult(value, { ...vault, secretValues }, (loss) => link.log("warn", {}, loss));
  const [shown = ""] = result?.split("\n", 1) ?? [];
  return copiesOf(vault.secretValues).find(shown).length > 0 ? storeResult(value, vault) : result;
}

async function failAll(handler: RunningHandler, members: readonly Loaded[], caught: unknown): Promise<HandlerEnd[]> {
  const { thrown, stray } = handler.fault ?? { thrown: caught };
  await detailsOf(thrown);
  const failure = failureOf(handler, members, thrown);
  // Whatever the error says, the handler may have got through some of the inputs before it.
  const isSafeToRepeat = !handler.cautious || (handler.keyed && handler.job?.policy.retry.maxAttempts !== 1);
  const end: HandlerEnd = {
    outcome: "failed",
    failure: { ...failure, effectUnknown: failure.effectUnknown || stray === true },
    review: members.length > 1 && !isSafeToRepeat,
    sharedBy: isListFailure(thrown) ? 1 : members.length,
  };
  return members.map(() => end);
}

function failureOf({ job, secretValues }: RunningHandler, sharers: readonly Loaded[], thrown: unknown): Failure {
  const failure = describeFailure(thrown, { classify: job?.classify, secretValues, step: null, now: Date.now() });
  return { ...failure, error: withoutInputs(failure.error, storedInputs(sharers)) };
}

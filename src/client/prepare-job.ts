import { createHash, randomUUID } from "node:crypto";
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { parseDuration } from "../core/duration.js";
import { InvalidInputError, messageOf, UsageError } from "../core/errors.js";
import type { NewJob, Refs } from "../core/new-job.js";
import { optional, readChoice, readName, readOptions, readRecord, readText } from "../core/options.js";
import { readPriority } from "../core/queue-policy.js";
import { scrubAndCut } from "../core/redact.js";
import type { Keyring } from "../core/seal.js";
import { loadValue, type StoredValue, storeValue } from "../core/stored-value.js";
import { parseWhen } from "../core/time.js";
import type { JobDefinition } from "./define-job.js";

const optionNames = ["key", "keepKeyFor", "onDuplicate", "delay", "runAt", "priority", "refs", "tx"] as const;
const MAX_REFS = 20;
const MAX_ISSUES = 5;

interface CheckedInput {
  input: StoredValue;
  refs: Refs | null;
  groupKey: string | null;
}

/** Checks the inputs and options of one call and makes the jobs to store. */
export async function prepareJobs(
  job: JobDefinition,
  inputs: Iterable<unknown>,
  options: unknown,
  keyring: Keyring,
  inherited: Refs | null = null,
): Promise<NewJob[]> {
  const make = jobMaker(job, options, inherited);
  const jobs: NewJob[] = [];
  for (const given of inputs) {
    try {
      // Most schemas answer at once, and an await for each of 100,000 inputs would cost more than checking them.
      const pending = checkInput(job, given, keyring);
      jobs.push(make(given, pending instanceof Promise ? await pending : pending));
    } catch (error) {
      if (error instanceof InvalidInputError) error.index = jobs.length;
      throw error;
    }
  }
  return jobs;
}

/** For inputs that come one at a time. The options are checked at once, and only once. */
export function jobPreparer(job: JobDefinition, options: unknown, keyring: Keyring) {
  const make = jobMaker(job, options, null);
  return async (given: unknown): Promise<NewJob> => make(given, await checkInput(job, given, keyring));
}

export function prepareJobSync(job: JobDefinition, given: unknown, options: unknown, keyring: Keyring): NewJob {
  const make = jobMaker(job, options, null);
  const checked = checkInput(job, given, keyring);
  if (!(checked instanceof Promise)) return make(given, checked);
  // The call is refused whatever the schema says in the end, and an unheard rejection would end the process.
  checked.catch(() => {});
  throw new UsageError(
    `The schema of "${job.policy.name}" is asynchronous, and enqueueSync cannot wait for it. ` +
      "Move its asynchronous checks into the handler, or use enqueue after the commit.",
  );
}

function jobMaker(job: JobDefinition, options: unknown, inherited: Refs | null) {
  const { key, refs, keepKeyMs, replace, delayMs, runAt, priority } = readEnqueueOptions(job, options);
  const { name, queue } = job.policy;
  return (given: unknown, checked: CheckedInput): NewJob => ({
    uuid: randomUUID(),
    name,
    queue,
    priority,
    runAt,
    delayMs,
    keepKeyMs,
    replace,
    input: checked.input,
    refs: mergeRefs(inherited, checked.refs, refs),
    key: typeof key === "function" ? keyFrom(key, given) : key,
    groupKey: checked.groupKey,
    afterId: null,
  });
}

/**
 * The input is stored as it was given, not as the schema returns it. The schema runs again before each attempt, and a
 * transform must not be applied to its own output.
 */
export function checkInput(job: JobDefinition, given: unknown, keyring: Keyring): CheckedInput | Promise<CheckedInput> {
  const { name, secrets } = job.policy;
  const input = storeValue(given, { what: `The input of "${name}"`, secretPaths: secrets, keyring });
  const secretValues = () => loadValue(input, keyring).secretValues;
  const finish = ({ value }: Parsed): CheckedInput => ({
    input,
    refs: refsOf(job, value, secretValues),
    groupKey: groupKeyOf(job, value, secretValues),
  });
  const parsed = parseInput(job, given, secretValues);
  return parsed instanceof Promise ? parsed.then(finish) : finish(parsed);
}

interface Parsed {
  value: unknown;
}

/** What the job's schema makes of an input. */
export function parseInput(job: JobDefinition, given: unknown, secretValues: () => string[]): Parsed | Promise<Parsed> {
  if (!job.schema) return { value: given };
  const accept = (result: StandardSchemaV1.Result<unknown>): Parsed => {
    if (!result.issues) return result;
    const issues = result.issues.slice(0, MAX_ISSUES).map(describeIssue).join("; ");
    const more = result.issues.length > MAX_ISSUES ? `; and ${result.issues.length - MAX_ISSUES} more` : "";
    const text = scrubAndCut(issues, 1000, secretValues());
    throw new InvalidInputError(`The input of "${job.policy.name}" is not valid. ${text}${more}`);
  };
  const result = job.schema["~standard"].validate(given);
  return result instanceof Promise ? result.then(accept) : accept(result);
}

function describeIssue({ path, message }: StandardSchemaV1.Issue): string {
  const field = path?.map((part) => String(typeof part === "object" ? part.key : part)).join(".");
  // Written as `field: message`, the scrubber would take the message for the value of a field such as "password".
  return field ? `Field ${field} - ${message}` : message;
}

function refsOf(job: JobDefinition, input: unknown, secretValues: () => string[]): Refs | null {
  if (!job.refs) return null;
  try {
    return readRefs(job.refs(input), "refs");
  } catch (cause) {
    const reason = scrubAndCut(messageOf(cause), 500, secretValues());
    throw new InvalidInputError(`The refs function of "${job.policy.name}" failed on this input: ${reason}`, { cause });
  }
}

function groupKeyOf(job: JobDefinition, input: unknown, secretValues: () => string[]): string | null {
  if (!job.groupKey) return null;
  try {
    const key = job.groupKey(input);
    const text = readText(typeof key === "bigint" || Number.isFinite(key) ? String(key) : key, "The key", 256);
    // A cap for each API token is a common wish, and the key is stored and shown as it is.
    const secret = secretValues().some((value) => text.includes(value));
    return secret ? `secret-${createHash("sha256").update(text).digest("hex").slice(0, 16)}` : text;
  } catch (cause) {
    const reason = scrubAndCut(messageOf(cause), 500, secretValues());
    throw new InvalidInputError(`The perKey function of "${job.policy.name}" failed on this input: ${reason}`, {
      cause,
    });
  }
}

function keyFrom(key: (input: unknown) => unknown, input: unknown): string | null {
  try {
    return optional(key(input), readKey);
  } catch (cause) {
    throw new InvalidInputError(`The key function failed on this input: ${scrubAndCut(messageOf(cause), 500)}`, {
      cause,
    });
  }
}

function readKey(value: unknown): string {
  return readText(value, "key", 512);
}

export function readRefs(value: unknown, what: string): Refs | null {
  const entries = Object.entries(readRecord(value, what)).flatMap(([name, ref]) => {
    if (ref === undefined || ref === null || ref === "") return [];
    if (readName(name, `${what}: the name`).includes("=")) {
      throw new UsageError(
        `${what}: the name "${name}" must not hold "=", which separates it from the value in searches.`,
      );
    }
    const text = typeof ref === "bigint" || Number.isFinite(ref) ? String(ref) : ref;
    return [[name, readText(text, `${what}.${name}`, 256)] as const];
  });
  if (entries.length > MAX_REFS)
    throw new UsageError(`${what} has ${entries.length} entries; the limit is ${MAX_REFS}.`);
  return entries.length > 0 ? Object.fromEntries(entries) : null;
}

function mergeRefs(inherited: Refs | null, own: Refs | null, extra: Refs | null): Refs | null {
  return inherited || extra ? { ...inherited, ...own, ...extra } : own;
}

function readEnqueueOptions(job: JobDefinition, options: unknown) {
  const given = readOptions(options, "enqueue", optionNames);
  if (given.delay !== undefined && given.runAt !== undefined) {
    throw new UsageError("enqueue: delay and runAt both say when the job runs. Give one of them.");
  }
  for (const name of ["keepKeyFor", "onDuplicate"] as const) {
    if (given[name] !== undefined && given.key === undefined) {
      throw new UsageError(`enqueue: ${name} has no effect without a key. Give a key too.`);
    }
  }
  const when = optional(given.runAt, (value) => parseWhen(value, "runAt", "ahead")) ?? {
    fromNowMs: optional(given.delay, (value) => parseDuration(value, "delay")) ?? 0,
  };
  return {
    key: typeof given.key === "function" ? (given.key as (input: unknown) => unknown) : optional(given.key, readKey),
    keepKeyMs: optional(given.keepKeyFor, (value) => parseDuration(value, "keepKeyFor")),
    replace: readChoice(given.onDuplicate ?? "keep", "onDuplicate", ["keep", "replace"]) === "replace",
    delayMs: "fromNowMs" in when ? Math.max(0, when.fromNowMs) : 0,
    runAt: "time" in when ? when.time : null,
    priority: optional(given.priority, (value) => readPriority(value, "priority")) ?? job.policy.priority,
    refs: optional(given.refs, (value) => readRefs(value, "refs")),
  };
}

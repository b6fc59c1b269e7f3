import { type Alert, type IncidentDetails, MAX_JOB_IDS } from "./alert-message.js";
import type { Breaker } from "./breaker.js";
import type { Refs } from "./new-job.js";

export const ERASED = "[erased]";

/** An alert cuts long errors, so they are recognised by their start. */
const ERROR_START_CHARS = 40;

/** How one customer shows in records that are not their jobs. */
export interface Traces {
  refs: Refs;
  jobIds: ReadonlySet<string>;
  /** Of the jobs' errors, by `errorStart`. */
  errors: ReadonlySet<string>;
  /** The names of the jobs' steps. */
  steps: ReadonlySet<string>;
}

type Details = Omit<IncidentDetails, "jobNames" | "queues"> | Alert["data"];

export function errorStart(message: string): string {
  return message.slice(0, ERROR_START_CHARS);
}

export function hasRefs(refs: Refs, wanted: Refs): boolean {
  return Object.entries(wanted).every(([name, value]) => Object.hasOwn(refs, name) && refs[name] === value);
}

/**
 * An incident's details or an alert's data without the customer; null if they do not concern them. Nothing says whose
 * error or step such a record quotes, so those go as well. Counts and ids stay.
 */
export function withoutCustomer<T extends Details>(details: T, traces: Traces): T | null {
  const refs = details.refs.filter((each) => !hasRefs(each, traces.refs));
  const concerned =
    refs.length < details.refs.length ||
    details.jobIds.some((id) => traces.jobIds.has(id)) ||
    (!listsEveryJob(details) &&
      [details.topError, details.lastError].some((line) => line !== null && quotesError(line, traces.errors)));
  if (!concerned) return null;

  const { step, progress } = details;
  const withoutStep = (text: string) =>
    (step === null ? text : text.replaceAll(`"${step}"`, `"${ERASED}"`)).replace(/"([^"]*)"/g, (quoted, name) =>
      traces.steps.has(name) ? `"${ERASED}"` : quoted,
    );
  const erased = {
    ...details,
    refs,
    summary: withoutStep(details.summary),
    systemAction: withoutStep(details.systemAction),
    topError: details.topError && ERASED,
    lastError: details.lastError && ERASED,
    step: null,
    lastCompletedStep: null,
    ...(progress && { progress: { ...progress, step: null } }),
  };
  return JSON.stringify(erased) === JSON.stringify(details) ? null : erased;
}

/** Then its errors are those of the listed jobs, however much they read like the customer's. */
function listsEveryJob({ deadLetters, jobIds }: Details): boolean {
  return deadLetters > 0 && deadLetters === jobIds.length && deadLetters < MAX_JOB_IDS;
}

/** A breaker keeps the latest error of each kind. Returns the same object when none is the customer's. */
export function breakerWithout(breaker: Breaker, { errors }: Traces): Breaker {
  const { outage } = breaker;
  const theirs = ({ message }: { message: string }) => errors.has(errorStart(message));
  if (!outage?.causes.some(theirs)) return breaker;
  const causes = outage.causes.map((cause) => (theirs(cause) ? { ...cause, message: ERASED, step: null } : cause));
  return { ...breaker, outage: { ...outage, causes } };
}

/** A line is a cause, a colon and the message; or the message alone. */
function quotesError(line: string, errors: ReadonlySet<string>): boolean {
  return errors.has(errorStart(line)) || errors.has(errorStart(line.slice(line.indexOf("): ") + "): ".length)));
}

/** The ref's names stand in the audit log, and never its values. */
export function describeErasure(refs: Refs): string {
  return Object.keys(refs)
    .map((name) => `ref ${name}=${ERASED}`)
    .join(", ");
}

/** As the audit log names them in a selection. */
export function refLabels(refs: Refs): string[] {
  return Object.entries(refs).map(([name, value]) => `ref ${name}=${value}`);
}

/** Empties these parts of a selection, such as `ref account=7` or `key bill-7`. The id in `job 7` is none of them. */
export function withoutLabels(selection: string, labels: readonly string[]): string {
  const erased = labels.reduce(
    (rest, label) => rest.replace(`, ${label}, `, () => `, ${/^(key |ref [^=]*=)/.exec(label)?.[0]}${ERASED}, `),
    `, ${selection}, `,
  );
  return erased.slice(", ".length, -", ".length);
}

/** All that an audit entry about jobs has in quotes are steps, whose names can have quotes of their own. */
export function withoutStepNames(detail: string): string {
  const [first, last] = [detail.indexOf('"'), detail.lastIndexOf('"')];
  return first === last ? detail : `${detail.slice(0, first + 1)}${ERASED}${detail.slice(last)}`;
}

/** Replaces the values where they stand as whole words, so that erasing account 7 leaves account 70 alone. */
export function withoutValues(text: string, refs: Refs): string {
  return Object.values(refs).reduce((rest, value) => {
    const escaped = value.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
    return rest.replace(new RegExp(String.raw`(?<![\p{L}\p{N}_@.-])${escaped}(?![\p{L}\p{N}_@-]|\.\w)`, "giu"), ERASED);
  }, text);
}

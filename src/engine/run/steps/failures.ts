import { types } from "node:util";
import { JobwardenError } from "../../../base/errors.js";
import { both } from "../../../base/secrets/copies.js";
import { secretsIn } from "../../../base/secrets/fields.js";
import { copiesOf } from "../../../base/secrets/scrub.js";
import { processCopies, readProcessSecrets } from "../../../base/secrets/variables.js";
import { loadValue, type StoredValue } from "../../../base/values/stored-value.js";
import { HttpError } from "../../job/assert-ok.js";
import { classifyError, declaredKind } from "../../job/classify/classify-error.js";
import { causesOf, isObject, read, readText, typeOf } from "../../job/classify/thrown.js";
import { describeFailure } from "../../job/failure.js";
import { kindBrand, PermanentError } from "../../job/handler-errors.js";
import { answeredWell, type Contact, failsMostly } from "../calls/handler-calls.js";
import type { RunningHandler } from "../running-handler.js";
import { type JournalEntry, noteOn } from "./journal.js";
import { type Met, trailOf } from "./path.js";
import { type Step, withEnclosing } from "./step.js";
import { keepValue, learnSecrets, type Vault } from "./stored-result.js";

const MAX_CAUSES = 100;
const LEVELS = 4;
const MAX_FIELDS = 40;
const MAX_CHARACTERS = 2_000;
const MAX_VALUES = 300;
const hiddenFields = ["name", "message", "code", "status", "statusCode", "cause", "response"];
/** Clients hang their requests on their errors, with the credentials. */
const requestFields = /^(_|(config|request|req|options|headers|rawHeaders|socket|stack)$)/;

/** The classes of the errors on record, so that `instanceof` holds for a replay in this process. */
const prototypes = new Map<string, object>();

const builtIn = new Map<string, object>([
  ["HttpError", HttpError.prototype],
  ["TypeError", TypeError.prototype],
  ["RangeError", RangeError.prototype],
  ["SyntaxError", SyntaxError.prototype],
]);

/** What a `catch` is likely to look at in an error. A stored format. */
interface KeptError {
  /** The name of its class; null when no object was thrown, and `fields` is the value itself. */
  type: string | null;
  fields: unknown;
  /** It was a `PermanentError`. */
  declared: boolean;
  /** The parts of its texts that were copies of a secret. A replay may not meet that secret again. */
  copies?: string[];
}

export interface StepFailure {
  step: Step;
  thrown: unknown;
  timedOut: boolean;
  order: number;
  /** It came from the journal, and the step did not run. */
  replayed?: boolean;
  /** What the journal has of it. */
  kept?: StoredValue;
  met?: Met | undefined;
}

/**
 * The failures of an attempt's steps. One goes on record once the handler has gone on to another step, and a retry then
 * gets the same error in place of running the step, so that it takes the same branch.
 */
export class StepFailures {
  readonly #handler: RunningHandler;
  readonly #earlier: ReadonlyMap<string, JournalEntry>;
  readonly #byStep = new Map<string, StepFailure>();
  readonly #withFailedInner = new Set<Step>();
  /** Those that no retry has made up for, each with the origins whose last answer had failed it. */
  readonly #standing = new Map<StepFailure, readonly Contact[]>();
  /** By loop. A loop over items looks like a retry, until most of its rounds fail. */
  readonly #rounds = new Map<string, { failed: StepFailure[]; worked: number }>();
  #unrecorded: StepFailure[] = [];
  /** Holds until another step starts, so that an error which the handler has wrapped still names its step. */
  #latest: StepFailure | undefined;

  constructor(handler: RunningHandler) {
    this.#handler = handler;
    const entries = handler.task.journal.filter((entry) => entry.kind === "failure" && entry.value);
    this.#earlier = new Map(entries.map((entry) => [entry.name, entry]));
  }

  add(failure: StepFailure): void {
    this.#byStep.set(failure.step.name, failure);
    this.#latest = failure;
    this.#roundsOf(failure.step).failed.push(failure);
    for (const outer of withEnclosing(failure.step.parent)) this.#withFailedInner.add(outer);
    if (!failure.replayed) this.#unrecorded.push(failure);
    const contacts = this.#handler.outgoing?.contacts ?? [];
    const own = contacts.filter(({ last }) => last?.step === failure.step.name && !answeredWell(last));
    const earlier = this.#withFailedInner.has(failure.step) ? [...this.#standing] : [];
    const inner = earlier.flatMap(([each, theirs]) => (each.step.parent === failure.step ? theirs : []));
    this.#standing.set(failure, [...own, ...inner]);
  }

  /** The failures that this step, which is about to start, tries again: the same code under a name that starts alike. */
  retriedBy(step: Step): StepFailure[] {
    return this.#standing.size === 0 ? [] : [...this.#standing.keys()].filter((each) => each.step.loop === step.loop);
  }

  /** The step has worked, and makes up for these failures and those of the steps inside them. */
  heal(step: Step, failures: readonly StepFailure[]): void {
    this.#roundsOf(step).worked++;
    if (failures.length === 0) return;
    const healed = new Set(failures.map((each) => each.step));
    for (const each of this.#standing.keys()) {
      if (withEnclosing(each.step).some((outer) => healed.has(outer))) this.#standing.delete(each);
    }
  }

  /** For a handler that has succeeded: the first error that it has caught and not made up for. */
  unhealed(): StepFailure | undefined {
    const recovered = (contacts: readonly Contact[]) =>
      contacts.length > 0 && contacts.every(({ last }) => answeredWell(last));
    return (
      [...this.#standing].find(([, contacts]) => !recovered(contacts))?.[0] ??
      [...this.#rounds.values()].find(({ failed, worked }) => failsMostly(failed.length, worked))?.failed[0]
    );
  }

  forgetLatest(): void {
    this.#latest = undefined;
  }

  /** The failure that this very error is. */
  find(thrown: unknown): StepFailure | undefined {
    return [...this.#byStep.values()].findLast((failure) => failure.thrown === thrown);
  }

  culprit(thrown: unknown): StepFailure | undefined {
    return this.find(thrown) ?? this.#latest;
  }

  /** Whether an `atMostOnce` step that has thrown this may have had its effect. */
  leavesDoubt(step: Step, thrown: unknown): boolean {
    // An inner step's refusal says nothing about what this one did before it.
    if (step.spoiled || this.#withFailedInner.has(step)) return true;
    // Nor does any other error, since the step may have made two calls. Only the handler's author knows.
    return !(step.retryRefusals || declaredKind(thrown)) || mayHaveHadEffect(thrown);
  }

  /** Whether a retry would repeat a step that may have had its effect and holds no idempotency key. */
  anyUnsafe(): boolean {
    return [...this.#byStep.values()].some(
      ({ step, thrown, replayed }) => !replayed && !step.keyed && mayHaveHadEffect(thrown),
    );
  }

  /** The failure to give back in place of running the step. A person's requeue tries a failed step again. */
  replayOf(step: Step): StepFailure | undefined {
    const { task, vault } = this.#handler;
    const entry = this.#earlier.get(step.name);
    const { lasting, order = 0, met } = trailOf(entry);
    if (!entry?.value || (lasting === false && task.number === 1)) return undefined;
    const kept = loadError(entry.value, vault);
    const thrown = reviveError(kept, prototypes.get(`${task.name} ${kept.type}`));
    return { step, thrown, timedOut: false, order, replayed: true, kept: entry.value, met };
  }

  /** What to write with the start of a step: the failures that the handler has caught on the way to it. */
  notesAtStartOf(step: Step): JournalEntry[] {
    const notes = this.takeCaught();
    return this.#earlier.has(step.name) ? [...notes, noteOn("failure", step)] : notes;
  }

  /** The failures that are not on record yet, for a handler that goes on past them. */
  takeCaught(): JournalEntry[] {
    const caught = this.#unrecorded;
    this.#unrecorded = [];
    for (const failure of caught) failure.kept = this.#keep(failure.thrown);
    return caught.map((failure) => entryOf(failure, true));
  }

  /**
   * What to write as the attempt fails, or with no error as it snoozes. If a later step has ended it, the handler had
   * dealt with the failures before that, and they stay on record. Otherwise it may have collected them to report at its
   * end, so the steps that may heal run again. So does every step whose error it has passed on.
   */
  notesAtEnd(thrown?: unknown): JournalEntry[] {
    const errors = new Set([thrown, ...causesOf(thrown, MAX_CAUSES)]);
    const failures = [...this.#byStep.values()];
    const fatal = failures.findLast((failure) => errors.has(failure.thrown) && !failure.replayed);
    return failures
      .filter((failure) => failure.kept)
      .map((failure) => {
        const dealtWith = fatal !== undefined && failure.order < fatal.order && failure.step.loop !== fatal.step.loop;
        const replay = !errors.has(failure.thrown) && (dealtWith || this.#isPermanent(failure.thrown));
        return replay ? entryOf(failure, dealtWith) : noteOn("failure", failure.step);
      });
  }

  #roundsOf({ loop }: Step): { failed: StepFailure[]; worked: number } {
    const rounds = this.#rounds.get(loop) ?? { failed: [], worked: 0 };
    this.#rounds.set(loop, rounds);
    return rounds;
  }

  #isPermanent(thrown: unknown): boolean {
    const options = { classify: this.#handler.job?.classify, secretValues: [], step: null, now: 0 };
    return describeFailure(thrown, options).error.kind === "permanent";
  }

  #keep(thrown: unknown): StoredValue {
    const { task, vault } = this.#handler;
    const kept = keepError(thrown, vault.secretValues);
    learnSecrets(vault, secretsOf(kept, vault));
    if (isObject(thrown)) prototypes.set(`${task.name} ${kept.type}`, Object.getPrototypeOf(thrown));
    return keepValue(kept, "A step's error", { ...vault, secretPaths: ["fields", "copies"] });
  }
}

function entryOf({ step, kept, order, met }: StepFailure, lasting: boolean): JournalEntry {
  return { ...noteOn("failure", step), value: kept ?? null, trail: JSON.stringify({ order, lasting, met }) };
}

/** One of our own errors, such as a refused ctx.enqueue, says nothing about the call that the step made before it. */
function mayHaveHadEffect(thrown: unknown): boolean {
  return (types.isNativeError(thrown) && thrown instanceof JobwardenError) || classifyError(thrown, 0).effectUnknown;
}

/**
 * The whole error is sealed, but that does not make each word of it a secret. The attempt learns only the real ones, or a
 * later error with the same message or code would be masked.
 */
function loadError(stored: StoredValue, vault: Vault): KeptError {
  const { result, repeats = [] } = loadValue(stored, vault.keyring).value as { result: KeptError; repeats?: string[] };
  learnSecrets(vault, [...repeats, ...(result.copies ?? []), ...secretsOf(result, vault)]);
  return result;
}

/** The job's `secrets` may name a field `code` or `message`, and they do not mean those of an error. */
function secretsOf({ fields }: KeptError, { secretPaths }: Vault): string[] {
  const own = Object.entries(isObject(fields) ? fields : {}).filter(([name]) => !hiddenFields.includes(name));
  return [...secretsIn(fields, []), ...secretsIn(Object.fromEntries(own), secretPaths)];
}

function keepError(thrown: unknown, secretValues: readonly string[]): KeptError {
  // The step may have just fetched a secret into the environment.
  readProcessSecrets();
  const known = both(copiesOf(secretValues), processCopies());
  const copies = new Set<string>();
  let left = MAX_VALUES;
  function copyText(text: string): string {
    // It reads past the cut, so that a secret which straddles that is seen.
    const kept = text.slice(0, MAX_CHARACTERS);
    for (const { start, end } of known.find(text.slice(0, 2 * MAX_CHARACTERS))) {
      if (start < kept.length) copies.add(kept.slice(start, end));
    }
    return kept;
  }
  function copy(value: unknown, levels: number): unknown {
    if (typeof value === "string") return copyText(value);
    if (value === null || typeof value === "boolean" || Number.isFinite(value)) return value;
    if (typeof value !== "object" || levels === 0 || --left < 0 || ArrayBuffer.isView(value)) return undefined;
    if (Array.isArray(value)) return value.slice(0, MAX_FIELDS).map((item) => copy(item, levels - 1));
    const names = new Set([...hiddenFields, ...Object.keys(value).slice(0, MAX_FIELDS)]);
    const fields = [...names].flatMap((name) => {
      const field = requestFields.test(name) ? undefined : copy(read(value, name), levels - 1);
      return field === undefined ? [] : [[name, field]];
    });
    return Object.fromEntries(fields);
  }
  const type = isObject(thrown) ? readText(thrown, "constructor", "name") || typeOf(thrown) : null;
  const fields = copy(thrown, LEVELS);
  return { type, fields, declared: declaredKind(thrown) === "permanent", copies: [...copies] };
}

/** An error with the kept fields. `prototype` is that of its class, if this process has met it. */
function reviveError({ type, fields, declared }: KeptError, prototype: object | undefined): unknown {
  if (type === null) return fields;
  const fallback = builtIn.get(readText(fields, "name")) ?? (declared ? PermanentError.prototype : Error.prototype);
  const error: object = Object.setPrototypeOf(new Error(readText(fields, "message")), prototype ?? fallback);
  if (declared) Object.defineProperty(error, kindBrand, { value: "permanent" });
  return Object.defineProperties(error, Object.getOwnPropertyDescriptors(fields ?? {}));
}

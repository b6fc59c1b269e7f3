import type { Fields } from "../../../base/collections.js";
import { InvalidInputError } from "../../../base/errors.js";
import { indexOfGrowingList } from "../../../base/secrets/growing-list.js";
import { HEADERS_NAME } from "../../../base/secrets/redact-fields.js";
import { secretsRepeatedIn } from "../../../base/secrets/repeats.js";
import type { Keyring } from "../../../base/secrets/seal.js";
import { encode, RESULT_LIMITS } from "../../../base/values/codec.js";
import { loadValue, type StoredValue, storeValue } from "../../../base/values/stored-value.js";
import { rememberSecrets } from "../recent-secrets.js";

// A stored format: the codec's text of `{ result, repeats? }` with a checkpoint's place, or "!" and the reason why there is
// no result. A second line after that reason is the codec's text of `{ result, partial, repeats? }`, a `PartialResult`.

/** Clients hang their requests on their answers, with the credentials. */
const PRIVATE_FIELD = /^(_|(config|request|req|options|url)$)/;

export interface Vault {
  keyring: Keyring;
  secretPaths: readonly string[];
  /** The secret strings that this attempt has met so far. Loading adds to them. */
  secretValues: string[];
}

/** Where a checkpoint was saved. */
interface CheckpointPlace {
  step?: string | undefined;
  /** The position of the last follow-up job before it. */
  followUps?: number;
  /** The id of the last batch before it. */
  batch?: string | undefined;
  /** The code that saved it had read `ctx.checkpoint`, so it is the position of that code's own loop. */
  own?: true | undefined;
}

/**
 * The data in a library's object, such as the `rows` of a query's result, a model's columns or a response's `status`.
 * That is what a handler reads, so a retry can go on without repeating the step. A stored format.
 */
export interface PartialResult {
  result: Fields | unknown[];
  /** For a list, the items of which only some fields are there. */
  partial: number[];
}

/** For a step's result, or a checkpoint with its place. It refuses what would not come back exactly. */
export function keepValue(
  result: unknown,
  what: string,
  vault: Vault,
  beside?: CheckpointPlace | Pick<PartialResult, "partial">,
): StoredValue {
  const { keyring, secretPaths, secretValues } = vault;
  const kept = { result, ...beside };
  const text = secretValues.length > 0 ? encode(result, what, RESULT_LIMITS) : "";
  // A secret field is masked wherever the value repeats it, so the known secrets travel as one.
  const repeats = secretsRepeatedIn(text, secretValues);
  const paths = secretPaths.map((path) => `result.${path}`);
  return repeats.length > 0
    ? storeValue({ ...kept, repeats }, { what, secretPaths: [...paths, "repeats"], keyring }, RESULT_LIMITS)
    : storeValue(kept, { what, secretPaths: paths, keyring }, RESULT_LIMITS);
}

/** The step has had its effect, so a result that cannot be stored must not make it fail or run again. */
export function keepStepResult(result: unknown, step: string, vault: Vault): StoredValue {
  try {
    const kept = keepValue(result, `The result of step "${step}"`, vault);
    // This attempt learns the result's secrets too, so that they are scrubbed from its errors and logs.
    if (kept.secrets !== null) open(kept, vault);
    return kept;
  } catch (error) {
    const lost = withoutResult(
      error instanceof InvalidInputError ? error.message : `The result of step "${step}" cannot be read.`,
    );
    const part = keepPart(result, vault);
    return part ? { ...part, text: `${lost.text}\n${part.text}` } : lost;
  }
}

/** Null if not even a part can be stored. The reason that goes on record for the whole result covers that too. */
function keepPart(result: unknown, vault: Vault): StoredValue | null {
  try {
    const part = partOf(result);
    const kept = part && keepValue(part.result, "The result", vault, { partial: part.partial });
    if (kept?.secrets) open(kept, vault);
    return kept;
  } catch {
    return null;
  }
}

/** What was kept of a result that could not be stored whole. */
export function loadPart({ text, secrets }: StoredValue, vault: Vault): PartialResult | null {
  const [, part] = text.split("\n");
  return part === undefined ? null : (open({ text: part, secrets }, vault) as PartialResult);
}

export function withoutResult(reason: string): StoredValue {
  return { text: `!${reason.replaceAll("\n", " ")}`, secrets: null };
}

export function reasonForNoResult({ text }: StoredValue): string | null {
  return text.startsWith("!") ? (text.slice(1).split("\n", 1)[0] as string) : null;
}

export function loadCheckpoint(stored: StoredValue, vault: Vault): CheckpointPlace & { value: unknown } {
  const { result, step, followUps, batch, own } = open(stored, vault) as CheckpointPlace & { result: unknown };
  return { step, followUps, batch, own, value: result };
}

function open(stored: StoredValue, vault: Vault): unknown {
  const { value, secretValues } = loadValue(stored, vault.keyring);
  learnSecrets(vault, secretValues);
  return value;
}

/** From now on they are scrubbed from all that the attempt says, and from errors that stray from it. */
export function learnSecrets({ secretValues }: Vault, secrets: readonly string[]): void {
  if (secrets.length === 0) return;
  const known = setOf(secretValues);
  const hadNone = known.size === 0;
  for (const secret of new Set(secrets)) if (!known.has(secret)) secretValues.push(secret);
  if (hadNone) rememberSecrets(secretValues);
}

/** Null for what has no fields, such as bytes, and throws once the fields together are too large. */
function partOf(value: unknown): PartialResult | null {
  let left = RESULT_LIMITS.bytes;

  function isStorable(item: unknown): boolean {
    if (left < 0) throw new RangeError("The result is too large.");
    try {
      left -= encode(item, "The result", RESULT_LIMITS).length;
      return true;
    } catch (error) {
      if (error instanceof InvalidInputError) return false;
      throw error;
    }
  }

  function fieldsOf(object: Fields): Fields {
    // A response has getters on its prototype, and a model shows its columns only in toJSON.
    const shown: unknown = typeof object.toJSON === "function" ? object.toJSON() : null;
    const names = new Set(hasFields(shown) ? Object.keys(shown) : []);
    for (const name in object) names.add(name);
    const open = [...names].filter((name) => !PRIVATE_FIELD.test(name) && !HEADERS_NAME.test(name));
    return Object.fromEntries(open.map((name) => [name, object[name]]).filter(([, field]) => isStorable(field)));
  }

  if (!Array.isArray(value)) return hasFields(value) ? { result: fieldsOf(value), partial: [] } : null;
  const part = { result: [] as unknown[], partial: [] as number[] };
  for (const [index, item] of value.entries()) {
    const whole = isStorable(item);
    if (!whole && !hasFields(item)) return null;
    if (!whole) part.partial.push(index);
    part.result.push(whole ? item : fieldsOf(item));
  }
  return part;
}

function hasFields(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !(Symbol.iterator in value);
}

const setOf = indexOfGrowingList(() => new Set<string>());

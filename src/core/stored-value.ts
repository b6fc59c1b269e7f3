import { decode, encode, INPUT_LIMITS, type SizeLimits } from "./codec.js";
import { redactFields } from "./redact-fields.js";
import { isSealed, type Keyring } from "./seal.js";
import { maskSecretFields, type Originals, restoreSecretFields } from "./secret-fields.js";
import { mayHoldSecret } from "./secret-shapes.js";

/** A value in two columns, so that showing it needs no key and erasing its secrets needs no rewrite. */
export interface StoredValue {
  /** The encoded value with its secrets masked. It is safe to show. */
  text: string;
  /** The encoded `Secrets`, sealed when there is a key. Null when there are none. */
  secrets: string | null;
}

/** A stored format, like that of the codec. */
interface Secrets {
  originals: Originals;
  /** Kept so that loading needs no job definition to tell which strings to scrub. */
  values: string[];
}

/** The limits are for the value as given. Masks can be longer than what they hide, and `Secrets` nests deeper. */
const ALREADY_CHECKED: SizeLimits = { bytes: Number.POSITIVE_INFINITY, levels: INPUT_LIMITS.levels + 2 };

const RESULT = "The result";

/** Splits a value into masked text and its secrets. It refuses what `encode` refuses. */
export function storeValue(
  value: unknown,
  options: { what: string; secretPaths: readonly string[]; keyring: Keyring },
): StoredValue {
  const { what, secretPaths, keyring } = options;
  const text = encode(value, what);
  if (secretPaths.length === 0 && !mayHoldSecret(text)) return { text, secrets: null };

  const { masked, originals, secretValues } = maskSecretFields(decode(text), secretPaths);
  if (!originals) return { text, secrets: null };
  const secrets = encode({ originals, values: secretValues } satisfies Secrets, what, ALREADY_CHECKED);
  return { text: encode(masked, what, ALREADY_CHECKED), secrets: keyring.canSeal ? keyring.seal(secrets) : secrets };
}

/** The value as it was given, and its secret strings for `scrub`. Throws `MissingKeyError` without its key. */
export function loadValue(stored: StoredValue, keyring: Keyring): { value: unknown; secretValues: string[] } {
  const masked = decode(stored.text);
  if (stored.secrets === null) return { value: masked, secretValues: [] };
  const secrets = decode(isSealed(stored.secrets) ? keyring.open(stored.secrets) : stored.secrets) as Secrets;
  return { value: restoreSecretFields(masked, secrets.originals), secretValues: secrets.values };
}

/**
 * Encodes what a handler returned, with its secrets masked for good. It never throws: the work is done,
 * and a result that cannot be stored exactly must not make it run again.
 */
export function storeResult(
  value: unknown,
  options: { secretPaths: readonly string[]; secretValues: readonly string[] },
): string | null {
  if (value === undefined) return null;
  const { secretPaths, secretValues } = options;
  const text = encodeOrDescribe(value, secretValues);
  if (secretPaths.length === 0 && secretValues.length === 0 && !mayHoldSecret(text)) return text;
  const { masked, originals } = maskSecretFields(decode(text), secretPaths, secretValues);
  return originals ? encode(masked, RESULT, ALREADY_CHECKED) : text;
}

function encodeOrDescribe(value: unknown, secretValues: readonly string[]): string {
  try {
    return encode(value, RESULT);
  } catch {
    // The description marks in place what could not be kept: "[circular]", "[unreadable]", "[12 more]".
    return encode(redactFields(value, secretValues), RESULT, ALREADY_CHECKED);
  }
}

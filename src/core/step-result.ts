import { encode, RESULT_LIMITS } from "./codec.js";
import { InvalidInputError } from "./errors.js";
import type { Keyring } from "./seal.js";
import { loadValue, type StoredValue, storeValue } from "./stored-value.js";

// A stored format: the codec's text of `{ result, step?, followUps?, repeats? }`, or "!" and the reason why there is no result.

export interface Vault {
  keyring: Keyring;
  secretPaths: readonly string[];
  /** The secret strings that this attempt has met so far. Loading adds to them. */
  secretValues: string[];
}

/** Where a checkpoint was saved. */
export interface CheckpointPlace {
  step?: string | undefined;
  /** The position of the last follow-up job before it. */
  followUps?: number;
}

/** For a step's result, or a checkpoint with its place. It refuses what would not come back exactly. */
export function keepValue(result: unknown, what: string, vault: Vault, place?: CheckpointPlace): StoredValue {
  const { keyring, secretPaths, secretValues } = vault;
  const kept = { result, ...place };
  const text = secretValues.length > 0 ? encode(result, what, RESULT_LIMITS) : "";
  // A secret field is masked wherever the value repeats it, so the known secrets travel as one.
  const repeats = secretValues.filter((secret) => text.includes(JSON.stringify(secret).slice(1, -1)));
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
    if (kept.secrets !== null) loadCheckpoint(kept, vault);
    return kept;
  } catch (error) {
    return withoutResult(
      error instanceof InvalidInputError ? error.message : `The result of step "${step}" cannot be read.`,
    );
  }
}

export function withoutResult(reason: string): StoredValue {
  return { text: `!${reason}`, secrets: null };
}

export function reasonForNoResult({ text }: StoredValue): string | null {
  return text.startsWith("!") ? text.slice(1) : null;
}

export function loadCheckpoint(stored: StoredValue, vault: Vault): CheckpointPlace & { value: unknown } {
  const { value, secretValues } = loadValue(stored, vault.keyring);
  const known = new Set(vault.secretValues);
  for (const secret of secretValues) if (!known.has(secret)) vault.secretValues.push(secret);
  const { result, step, followUps } = value as CheckpointPlace & { result: unknown };
  return { step, followUps, value: result };
}

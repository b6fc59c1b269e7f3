import { encode } from "./codec.js";
import { InvalidInputError } from "./errors.js";
import { PermanentError } from "./handler-errors.js";
import { command } from "./phrases.js";
import type { Keyring } from "./seal.js";
import { loadValue, type StoredValue, storeValue } from "./stored-value.js";

// A stored format: the codec's text of `{ result, step?, repeats? }`, or "!" and the reason why there is no result.

export interface Vault {
  keyring: Keyring;
  secretPaths: readonly string[];
  /** The secret strings that this attempt has met so far. Loading adds to them. */
  secretValues: string[];
}

/** For a step's result, or a checkpoint with the step that saves it. It refuses what would not come back exactly. */
export function keepValue(result: unknown, what: string, vault: Vault, step?: string): StoredValue {
  const { keyring, secretPaths, secretValues } = vault;
  const kept = step === undefined ? { result } : { result, step };
  const text = secretValues.length > 0 ? encode(result, what) : "";
  // A secret field is masked wherever the value repeats it, so the known secrets travel as one.
  const repeats = secretValues.filter((secret) => text.includes(JSON.stringify(secret).slice(1, -1)));
  const paths = secretPaths.map((path) => `result.${path}`);
  return repeats.length > 0
    ? storeValue({ ...kept, repeats }, { what, secretPaths: [...paths, "repeats"], keyring })
    : storeValue(kept, { what, secretPaths: paths, keyring });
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

export function loadKeptValue(stored: StoredValue, vault: Vault, origin: { jobId: string; step: string }): unknown {
  const reason = reasonForNoResult(stored);
  return reason === null ? loadCheckpoint(stored, vault).value : missingResult(reason, origin);
}

export function loadCheckpoint(stored: StoredValue, vault: Vault): { step?: string; value: unknown } {
  const { value, secretValues } = loadValue(stored, vault.keyring);
  const known = new Set(vault.secretValues);
  for (const secret of secretValues) if (!known.has(secret)) vault.secretValues.push(secret);
  const { result, step } = value as { result: unknown; step?: string };
  return { step, value: result };
}

/** Most such results are never looked at, like the response of a call made for its effect. Looking is the error. */
function missingResult(reason: string, { jobId, step }: { jobId: string; step: string }): unknown {
  const refuse = (): never => {
    const supply = command("jobs", "restart", jobId, "--mark-done", "--step", step, "--result", "JSON");
    const message = `${reason} The step finished earlier, and its result is needed now. To supply it: ${supply}.`;
    throw new PermanentError(message, { class: "bug" });
  };
  const get = (_: object, name: string | symbol) => (name === "then" ? undefined : refuse());
  return new Proxy({}, { get, has: refuse, ownKeys: refuse, getPrototypeOf: refuse });
}

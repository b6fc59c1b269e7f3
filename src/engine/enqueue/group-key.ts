import { createHash } from "node:crypto";
import { InvalidInputError, messageOf } from "../../base/errors.js";
import { readText } from "../../base/options.js";
import { withOtherSecrets } from "../../base/secrets/fields.js";
import { scrubAndCut } from "../../base/secrets/redact.js";
import type { JobDefinition } from "../job/define-job.js";

/**
 * What a job's `perKey` cap counts by. It is stored and shown, and a cap for each API token is a common wish, so a key
 * that is made from a secret is hashed. One that merely holds the same characters is not: it would then be hashed for
 * some jobs and not for others, and get two caps.
 */
export function groupKeyOf(job: JobDefinition, input: unknown, secretValues: () => string[]): string | null {
  const { groupKey, policy } = job;
  if (!groupKey) return null;
  const keyOf = (value: unknown) => {
    const key = groupKey(value);
    return readText(typeof key === "bigint" || Number.isFinite(key) ? String(key) : key, "The key", 256);
  };
  let key: string;
  try {
    key = keyOf(input);
  } catch (cause) {
    const reason = scrubAndCut(messageOf(cause), 500, secretValues());
    throw new InvalidInputError(`The perKey function of "${policy.name}" failed on this input: ${reason}`, { cause });
  }
  if (!secretValues().some((value) => key.includes(value))) return key;
  const other = withOtherSecrets(input, policy.secrets);
  // An input with no secret left to change has had it renamed by the schema, so the key may well be that secret.
  if (other !== input && givesSame(() => keyOf(other), key)) return key;
  return `secret-${createHash("sha256").update(key).digest("hex").slice(0, 16)}`;
}

function givesSame(keyOfOther: () => string, key: string): boolean {
  try {
    return keyOfOther() === key;
  } catch {
    // It worked on the real secrets, so it depends on them.
    return false;
  }
}

/*
 * A retry passes over the chunks that are stored, which is right only if its source gives them again. So a batch keeps a
 * digest of its inputs. That is of the masked text, and holds only while the same fields are masked.
 */
import { createHash } from "node:crypto";
import { REDACTED } from "../../base/secrets/spans.js";
import { digest } from "../../engine/run/steps/journal.js";

/** A stored format: a hash, a space, and a mark of what was masked. Format 1 masked other fields, and has no mark. */
export function nextDigest(before: string, inputText: string, secretPaths: readonly string[]): string {
  const [hash = "", masking = digest(JSON.stringify(secretPaths), 8)] = before.split(" ");
  return `${createHash("sha256").update(hash).update(inputText).digest("base64")} ${masking}`;
}

/** Undefined if the digests cannot tell. */
export function isSameSource(stored: string, ours: string): boolean | undefined {
  const [[storedHash, storedMasking], [hash, masking]] = [stored.split(" "), ours.split(" ")];
  return storedHash === hash || (storedMasking === masking ? false : undefined);
}

/** For two parsed inputs: they are equal, except where one of them is masked. */
export function equalButForMasks(one: unknown, other: unknown): boolean {
  if ([one, other].some((each) => typeof each === "string" && each.includes(REDACTED))) return true;
  if (typeof one !== "object" || typeof other !== "object" || one === null || other === null) return one === other;
  const others = new Map(Object.entries(other));
  const fields = Object.entries(one);
  return fields.length === others.size && fields.every(([name, value]) => equalButForMasks(value, others.get(name)));
}

import { userInfo } from "node:os";
import { orNull, type Read, type Readers, readAll, readName, text } from "../../base/options.js";
import { scrubAndCut } from "../../base/secrets/scrub.js";
import type { Attribution } from "../dead-api.js";
import type { NewAuditEntry } from "./audit.js";

const MAX_REASON_CHARS = 2000;

/** The options `by` and `reason`, which every call that changes something takes. */
export const attributionReaders = {
  by: orNull(readName),
  reason: orNull(text(MAX_REASON_CHARS)),
} satisfies Readers<Attribution>;

export type Attributed = Read<typeof attributionReaders>;

/** Who makes a change and why, as the audit log stores it. */
export type Author = Pick<NewAuditEntry, "actor" | "reason">;

export function authorOf({ by, reason }: Attributed, secretValues: readonly string[] = []): Author {
  return { actor: by ?? loginName(), reason: reason && scrubAndCut(reason, MAX_REASON_CHARS, secretValues) };
}

/** For a call that has no other options. */
export function readAuthor(options: unknown, call: string): Author {
  return authorOf(readAll(options, call, attributionReaders));
}

export function loginName(): string {
  try {
    return userInfo().username;
  } catch {
    // A container often runs under a user id that has no entry in the password file.
    return process.env.USER || `uid ${process.getuid?.() ?? "unknown"}`;
  }
}

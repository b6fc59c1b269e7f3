import { userInfo } from "node:os";
import { optional, readName, readOptions, readText } from "../../base/options.js";
import { scrubAndCut } from "../../base/secrets/scrub.js";
import type { NewAuditEntry } from "./audit.js";

export const attributionOptions = ["by", "reason"] as const;

const MAX_REASON_CHARS = 2000;

/** Who makes a change and why, as the audit log stores it. */
export type Author = Pick<NewAuditEntry, "actor" | "reason">;

export function readAttribution(
  given: { by?: unknown; reason?: unknown },
  call: string,
  secretValues: readonly string[] = [],
): Author {
  const reason = optional(given.reason, (text) => readText(text, `${call}: reason`, MAX_REASON_CHARS));
  return {
    actor: optional(given.by, (by) => readName(by, `${call}: by`)) ?? loginName(),
    reason: reason && scrubAndCut(reason, MAX_REASON_CHARS, secretValues),
  };
}

/** For a call that has no other options. */
export function readAuthor(options: unknown, call: string): Author {
  return readAttribution(readOptions(options, call, attributionOptions), call);
}

export function loginName(): string {
  try {
    return userInfo().username;
  } catch {
    // A container often runs under a user id that has no entry in the password file.
    return process.env.USER || `uid ${process.getuid?.() ?? "unknown"}`;
  }
}

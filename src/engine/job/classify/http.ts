import { headersOf, sentencesOf, statusOf, waitOf } from "./answer.js";
import {
  type Classification,
  codeTable,
  type ErrorRule,
  noEffect,
  permanent,
  throttled,
  transient,
} from "./classification.js";
import { isNetworkCode } from "./network.js";
import { isObject, read, readText } from "./thrown.js";

const byStatus = codeTable([
  ["401 403 407", permanent("auth", noEffect)],
  ["402", permanent("quota", noEffect)],
  ["404 410", permanent("not-found", noEffect)],
  ["408", transient("timeout", noEffect)],
  ["409 412", permanent("conflict", noEffect)],
  ["423", transient("conflict", noEffect)],
  ["429", throttled],
  ["425 503 529", transient("unavailable", noEffect)],
  ["504 522 524", transient("timeout")],
]);

/** Adds to a classification what the response itself says: its status, how long to wait, and whether to retry at all. */
export function withResponse(match: Classification, error: unknown, now: number): Classification {
  const status = statusOf(error);
  const header = headersOf(error);
  const shouldRetry = header("stripe-should-retry") ?? header("x-should-retry");
  return {
    ...match,
    kind: shouldRetry === "true" ? "transient" : shouldRetry === "false" ? "permanent" : match.kind,
    code: match.code ?? (status === undefined ? null : `HTTP ${status}`),
    retryAfterMs: waitOf(error, now) ?? match.retryAfterMs,
  };
}

export const httpRule: ErrorRule = (error, now) => {
  const status = statusOf(error);
  if (status === undefined || hasInventedStatus(error)) return undefined;
  return withResponse(passesWithTime(error, status) ?? classifyStatus(status), error, now);
};

export function classifyStatus(status: number): Classification {
  const listed = byStatus.get(String(status));
  if (listed) return listed;
  if (status >= 500) return transient("unavailable");
  // A redirect that was not followed can be the answer to a request that succeeded.
  return status >= 400 ? permanent("validation", noEffect) : permanent("other");
}

/** Two clients report a network failure with a status: Octokit as 500 with no response, and Mailgun as 400. */
function hasInventedStatus(error: unknown): boolean {
  if (readText(error, "type") === "MailgunAPIError") return isNetworkCode(readText(error, "message"));
  return (
    read(error, "status") === 500 &&
    isObject(read(error, "request")) &&
    isObject(read(error, "cause")) &&
    read(error, "response") === undefined
  );
}

/** GitHub throttles with 403, which otherwise means that the credentials are no good. A 409 can name a wait too. */
function passesWithTime(error: unknown, status: number): Classification | undefined {
  const header = headersOf(error);
  const namesWait = header("retry-after") !== undefined;
  // The request that this one clashes with may be an earlier try of its own.
  if (status === 409 && namesWait) return transient("conflict");
  if (status !== 403 && status !== 429) return undefined;
  if (sentencesOf(error).some((sentence) => /secondary rate/i.test(sentence))) {
    return transient("rate-limit", { ...noEffect, retryAfterMs: 60_000 });
  }
  return namesWait || header("x-ratelimit-remaining") === "0" ? throttled : undefined;
}

import { headersOf, reasonsOf, sentencesOf, statusOf, waitOf } from "./answer.js";
import {
  type Classification,
  codeTable,
  type ErrorRule,
  noEffect,
  patternTable,
  permanent,
  throttled,
  transient,
  withCode,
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
function withResponse(match: Classification, error: unknown, now: number): Classification {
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

function classifyStatus(status: number): Classification {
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

// Services whose status alone misleads: a 400 that means "slow down", a 429 that means "out of money".

const awsByName = codeTable([
  ["Throttling ThrottlingException ThrottledException EC2ThrottledException SlowDown", throttled],
  ["RequestThrottled RequestThrottledException TooManyRequestsException RequestLimitExceeded", throttled],
  ["ProvisionedThroughputExceededException LimitExceededException BandwidthLimitExceeded", throttled],
  ["PriorRequestNotComplete TransactionInProgressException", transient("conflict")],
  ["TransactionConflictException", transient("conflict", noEffect)],
  ["RequestTimeout RequestTimeoutException", transient("timeout")],
  ["AccessDenied AccessDeniedException UnrecognizedClientException InvalidClientTokenId", permanent("auth", noEffect)],
  ["ExpiredToken ExpiredTokenException InvalidSignatureException", permanent("auth", noEffect)],
  ["ResourceNotFoundException", permanent("not-found", noEffect)],
  ["ConditionalCheckFailedException", permanent("conflict", noEffect)],
  ["ServiceQuotaExceededException", permanent("quota", noEffect)],
]);

function aws(error: unknown): Classification | undefined {
  if (!isObject(read(error, "$metadata"))) return undefined;
  const name = readText(error, "name");
  const named = withCode(awsByName.get(name), name);
  if (named) return named;
  // A cancelled DynamoDB transaction gives its real reasons only as a list, which the message repeats.
  if (name === "TransactionCanceledException") {
    const reasons = readText(error, "message");
    const mayPass = /TransactionConflict|Throttling|ThroughputExceeded/.test(reasons) && !/CheckFailed/.test(reasons);
    return (mayPass ? transient : permanent)("conflict", { ...noEffect, code: name });
  }
  if (!isObject(read(error, "$retryable"))) return undefined;
  return read(error, "$retryable", "throttling") === true ? throttled : transient("unavailable");
}

function stripe(error: unknown): Classification | undefined {
  const type = readText(error, "type");
  if (!type.startsWith("Stripe")) return undefined;
  const code = readText(error, "code");
  if (code === "lock_timeout") return transient("conflict", noEffect);
  if (code === "rate_limit" || type === "StripeRateLimitError") return throttled;
  // A decline is the customer's card, not our account running out.
  if (type === "StripeCardError") return permanent("validation", noEffect);
  // Another request with the same idempotency key is still running, and may succeed.
  return statusOf(error) === 409 ? transient("conflict") : undefined;
}

const spentQuota = permanent("quota", noEffect);

/** These mean the same with any status or none, as in the middle of a stream. */
const spentBudgets = new Set([
  "insufficient_quota",
  "credit_balance_exhausted",
  "project_spend_limit_exceeded",
  "billing_hard_limit_reached",
  "billing_error",
  "enforced_spend_limit_reached",
]);

/** What a service calls a 4xx in its body, so the classification is the same through its own client, axios or fetch. */
const byReason = codeTable([
  // Google.
  ["rateLimitExceeded userRateLimitExceeded sharingRateLimitExceeded RATE_LIMIT_EXCEEDED", throttled],
  ["dailyLimitExceeded quotaExceeded storageQuotaExceeded", spentQuota],
  ["ABORTED aborted", transient("conflict", noEffect)],
  // S3.
  ["ConditionalRequestConflict OperationAborted", transient("conflict", noEffect)],
  // Resend and Stripe. The request that holds the key is still running, and may succeed.
  ["concurrent_idempotent_requests idempotency_key_in_use", transient("conflict")],
  // An earlier request with this key and another body went through.
  ["invalid_idempotent_request", permanent("conflict")],
  ["daily_quota_exceeded monthly_quota_exceeded", spentQuota],
]);

/** Refusals that have no word of their own: Anthropic's, SendGrid's and Resend's. */
const bySentence = patternTable([
  [/credit balance is too low|reached your specified (workspace )?API usage limits/, spentQuota],
  [/^Maximum credits exceeded/, spentQuota],
  [/^API key is invalid/, permanent("auth", noEffect)],
]);

function statedReason(error: unknown, now: number): Classification | undefined {
  const reasons = reasonsOf(error);
  if (reasons.some((reason) => spentBudgets.has(reason))) return spentQuota;
  const status = statusOf(error);
  if (status === undefined || status < 400 || status >= 500) return undefined;
  const named = reasons.map((reason) => byReason.get(reason)).find(Boolean);
  // A daily allowance that says when it comes back needs no person.
  const comesBack = reasons.some((reason) => reason.startsWith("daily")) && (waitOf(error, now) ?? 0) > 0;
  if (named) return comesBack ? { ...named, kind: "transient" } : named;
  return bySentence(...sentencesOf(error));
}

/** OpenAI and Anthropic, whose clients share one design. */
function modelApi(error: unknown): Classification | undefined {
  const hasShape = read(error, "requestID") !== undefined || read(error, "request_id") !== undefined;
  const status = statusOf(error);
  // Both clients retry a 409 themselves, as a lock that timed out.
  if (status !== undefined) return hasShape && status === 409 ? transient("conflict", noEffect) : undefined;
  // An error in the middle of a stream comes after a 200, so it has a type but no status.
  const type = readText(error, "error", "error", "type") || readText(error, "error", "type");
  if (type === "rate_limit_error") return transient("rate-limit");
  return /^(overloaded|api|server)_error$/.test(type) ? classifyStatus(500) : undefined;
}

export const sdkRule: ErrorRule = (error, now) => {
  const match = aws(error) ?? stripe(error) ?? statedReason(error, now) ?? modelApi(error);
  return match && withResponse(match, error, now);
};

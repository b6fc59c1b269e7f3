// Services whose status alone misleads: a 400 that means "slow down", a 429 that means "out of money".
import { statusOf, verdictForStatus, withResponse } from "./http.js";
import { isObject, read, readText, typeOf } from "./thrown.js";
import { noEffect, permanent, type Rule, transient, type Verdict, verdictTable, withCode } from "./verdict.js";

const throttled = transient("rate-limit", noEffect);

const awsByName = verdictTable([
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

function aws(error: unknown): Verdict | undefined {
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

function stripe(error: unknown): Verdict | undefined {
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

const modelApiByReason = verdictTable([
  ["insufficient_quota credit_balance_exhausted project_spend_limit_exceeded", spentQuota],
  ["billing_hard_limit_reached billing_error enforced_spend_limit_reached", spentQuota],
]);

const reasonPaths = [["type"], ["code"], ["errorCode"], ["error", "error", "details", "error_code"]];

/** OpenAI and Anthropic, whose clients share one design. */
function modelApi(error: unknown): Verdict | undefined {
  const named = reasonPaths.map((path) => modelApiByReason.get(readText(error, ...path))).find(Boolean);
  if (named) return named;
  const status = statusOf(error);
  if (status === 409 && typeOf(error) === "ConflictError" && isObject(read(error, "headers"))) {
    return transient("conflict", noEffect);
  }
  // An error in the middle of a stream comes after a 200, so it has a type but no status.
  if (status !== undefined || typeOf(error) !== "APIError") return undefined;
  const type = readText(error, "type");
  if (type === "rate_limit_error") return transient("rate-limit");
  return /^(overloaded|api|server)_error$/.test(type) ? verdictForStatus(500) : undefined;
}

export const sdkRule: Rule = (error, now) => {
  const verdict = aws(error) ?? stripe(error) ?? modelApi(error);
  return verdict && withResponse(verdict, error, now);
};

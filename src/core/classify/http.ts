import { type HeaderReader, readRetryAfter } from "../retry-after.js";
import { isObject, read, readText } from "./thrown.js";
import { noEffect, permanent, type Rule, transient, type Verdict, verdictTable } from "./verdict.js";

const statusPaths = [
  ["response", "status"],
  ["response", "statusCode"],
  ["$metadata", "httpStatusCode"],
  ["status"],
  ["statusCode"],
];

const byStatus = verdictTable([
  ["401 403 407", permanent("auth", noEffect)],
  ["402", permanent("quota", noEffect)],
  ["404 410", permanent("not-found", noEffect)],
  ["408", transient("timeout", noEffect)],
  ["409 412", permanent("conflict", noEffect)],
  ["423", transient("conflict", noEffect)],
  ["429", transient("rate-limit", noEffect)],
  ["425 503 529", transient("unavailable", noEffect)],
  ["504 522 524", transient("timeout")],
]);

/** The status of a failed response. A number below 300 is no failure, or is a child process's exit status. */
export function statusOf(error: unknown): number | undefined {
  return statusPaths
    .map((path) => read(error, ...path))
    .find((status): status is number => Number.isInteger(status) && Number(status) >= 300 && Number(status) < 600);
}

/** Reads the response's headers, whether the library keeps them as `Headers` or as a plain object. */
function headersOf(error: unknown): HeaderReader {
  const headers = read(error, "response", "headers") ?? read(error, "$response", "headers") ?? read(error, "headers");
  return (name) => {
    if (!isObject(headers)) return undefined;
    try {
      const get = read(headers, "get");
      const found: unknown =
        typeof get === "function"
          ? get.call(headers, name)
          : Object.entries(headers).find(([key]) => key.toLowerCase() === name)?.[1];
      const value: unknown = Array.isArray(found) ? found[0] : found;
      return typeof value === "string" || typeof value === "number" ? String(value) : undefined;
    } catch {
      return undefined;
    }
  };
}

/** Adds to a verdict what the response itself says: its status, how long to wait, and whether to retry at all. */
export function withResponse(verdict: Verdict, error: unknown, now: number): Verdict {
  const status = statusOf(error);
  const header = headersOf(error);
  const shouldRetry = header("stripe-should-retry") ?? header("x-should-retry");
  const body = read(error, "response", "data") ?? read(error, "response", "body");
  return {
    ...verdict,
    kind: shouldRetry === "true" ? "transient" : shouldRetry === "false" ? "permanent" : verdict.kind,
    code: verdict.code ?? (status === undefined ? null : `HTTP ${status}`),
    retryAfterMs: readRetryAfter(header, now, read(body, "retry_after")) ?? verdict.retryAfterMs,
  };
}

export const httpRule: Rule = (error, now) => {
  const status = statusOf(error);
  if (status === undefined || hasInventedStatus(error)) return undefined;
  return withResponse(rateLimitInDisguise(error, status) ?? verdictForStatus(status), error, now);
};

export function verdictForStatus(status: number): Verdict {
  const listed = byStatus.get(String(status));
  if (listed) return listed;
  if (status >= 500) return transient("unavailable");
  // A redirect that was not followed can be the answer to a request that succeeded.
  return status >= 400 ? permanent("validation", noEffect) : permanent("other");
}

/** Octokit reports a network failure as status 500, with the request but no response. */
function hasInventedStatus(error: unknown): boolean {
  return (
    readText(error, "name") === "HttpError" &&
    read(error, "status") === 500 &&
    isObject(read(error, "request")) &&
    isObject(read(error, "cause")) &&
    read(error, "response") === undefined
  );
}

/** GitHub throttles with 403, which otherwise means that the credentials are no good. */
function rateLimitInDisguise(error: unknown, status: number): Verdict | undefined {
  if (status !== 403 && status !== 429) return undefined;
  if (/secondary rate/i.test(readText(error, "message"))) {
    return transient("rate-limit", { ...noEffect, retryAfterMs: 60_000 });
  }
  const header = headersOf(error);
  const throttled = header("x-ratelimit-remaining") === "0" || header("retry-after") !== undefined;
  return throttled ? transient("rate-limit", noEffect) : undefined;
}

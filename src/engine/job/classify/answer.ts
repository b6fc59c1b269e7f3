// What a service answered, wherever its client keeps it: the status, the headers, the body and the wait.
import { type HeaderReader, readRetryAfter } from "../../../base/retry-after.js";
import { isObject, read, readList, readText } from "./thrown.js";

const statusPaths = [
  ["response", "status"],
  ["response", "statusCode"],
  ["$metadata", "httpStatusCode"],
  ["status"],
  ["statusCode"],
  // Supabase's edge functions.
  ["context", "status"],
  // Telegram repeats the status in its answer, and its clients keep only that.
  ["error_code"],
  ["response", "error_code"],
  ["body", "error_code"],
];

const isFailedStatus = (status: unknown): status is number =>
  Number.isInteger(status) && Number(status) >= 300 && Number(status) < 600;

/** The status of a failed response. A number below 300 is no failure, or is a child process's exit status. */
export function statusOf(error: unknown): number | undefined {
  // Supabase's storage sends most refusals as 400, with the status that it means as text.
  const meant = read(error, "status") === 400 ? Number(readText(error, "statusCode")) : undefined;
  // SendGrid and Google keep the status in `code`. Elsewhere a number there is a database's own, or an exit status.
  const answered = isObject(read(error, "response", "headers")) || readText(error, "errors", 0, "reason") !== "";
  const coded = answered ? read(error, "code") : undefined;
  return [meant, ...statusPaths.map((path) => read(error, ...path)), coded].find(isFailedStatus);
}

const headerPaths = [
  ["response", "headers"],
  ["$response", "headers"],
  ["context", "headers"],
  ["responseHeaders"],
  ["headers"],
];

/** Reads the response's headers, whether the library keeps them as `Headers` or as a plain object. */
export function headersOf(error: unknown): HeaderReader {
  const headers = headerPaths.map((path) => read(error, ...path)).find(isObject);
  return (name) => {
    if (headers === undefined) return undefined;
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

const bodyPaths = [["response", "data"], ["response", "body"], ["responseBody"], ["body"]];
const maxBodyChars = 65_536;

/** The response's body: parsed if it is JSON, and otherwise its text. A stream is no body yet. */
export function bodyOf(error: unknown): unknown {
  try {
    const found = bodyPaths.map((path) => read(error, ...path)).find((body) => body !== undefined);
    const body = Buffer.isBuffer(found) ? found.toString("utf8", 0, maxBodyChars) : found;
    if (typeof body === "string") return parsed(body) ?? body;
    return Array.isArray(body) || read(body, "constructor") === Object ? body : undefined;
  } catch {
    return undefined;
  }
}

function parsed(text: string): object | undefined {
  if (text.length > maxBodyChars || !/^\s*[[{]/.test(text)) return undefined;
  try {
    return JSON.parse(text);
  } catch {
    // It is text that only starts like JSON, or JSON that was cut short.
    return undefined;
  }
}

/** The objects that may describe the failure: the error, the body, and the `error` inside either. */
function accountsOf(error: unknown): unknown[] {
  // Google's client for Gemini has the body as its message.
  const body = bodyOf(error) ?? parsed(readText(error, "message"));
  return [error, read(error, "error"), read(error, "error", "error"), body, read(body, "error")].filter(isObject);
}

const maxDetailsRead = 10;

/** The words by which the service names the failure, such as "insufficient_quota". */
export function reasonsOf(error: unknown): string[] {
  const named = accountsOf(error).flatMap((account) => [
    ...readList(account, "errors", maxDetailsRead).map((item) => readText(item, "reason")),
    ...readList(account, "details", maxDetailsRead).map((item) => readText(item, "reason")),
    readText(account, "details", "error_code"),
    ...["type", "code", "errorCode", "name", "status"].map((key) => readText(account, key)),
  ]);
  const body = bodyOf(error);
  // S3 answers in XML.
  const inXml = typeof body === "string" ? /<Code>(\w{1,80})<\/Code>/.exec(body)?.[1] : undefined;
  return [...named, inXml ?? ""].filter(Boolean);
}

/** The sentences in which the service describes the failure. */
export function sentencesOf(error: unknown): string[] {
  return accountsOf(error)
    .flatMap((account) => [readText(account, "message"), readText(account, "errors", 0, "message")])
    .filter(Boolean);
}

/** The wait that the answer asks for, in milliseconds, or null. */
export function waitOf(error: unknown, now: number): number | null {
  const seconds = accountsOf(error).flatMap((account) => [
    read(account, "retry_after"),
    read(account, "parameters", "retry_after"),
    // Google writes a duration such as "17s".
    ...readList(account, "details", maxDetailsRead).map((item) => Number.parseFloat(readText(item, "retryDelay"))),
  ]);
  return readRetryAfter(headersOf(error), now, seconds.find(Number.isFinite));
}

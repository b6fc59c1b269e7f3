// Some libraries and handlers return a failure and do not throw it. An object is one when it says so and gives an error,
// or when it holds an error and nothing else. A row or a report that only has a field called `error` stays data.
import { types } from "node:util";
import { counted } from "../../../base/phrases.js";
import { errorForResponse } from "../assert-ok.js";
import { PermanentError } from "../handler-errors.js";
import { isObject, read, readList, readText } from "./thrown.js";

type Fields = Record<string, unknown>;

const maxFailuresKept = 20;

const keys = (names: string) => new Set(names.split(" "));
const settledKeys = keys("status reason value");
const callKeys = keys("data error success count status statusText headers request response");
const graphqlKeys = keys("data errors extensions");
const graphqlErrorKeys = keys("message locations path extensions type");
const errorKeys = keys("error errors message code status statusCode details stack data");
const detailKeys = ["name", "code", "type", "details", "hint", "status", "statusCode"];

/** The error that a handler's or a step's return value stands for, or undefined if it is a result. It never throws. */
export function failureIn(returned: unknown): { thrown: unknown } | undefined {
  if (typeof returned !== "object" || returned === null) return undefined;
  try {
    const thrown = Array.isArray(returned) ? failureInList(returned) : failureInOne(returned as Fields);
    return thrown && { thrown };
  } catch {
    // No library's failure has a getter that throws. Storing the value meets the same getter, and reports it.
    return undefined;
  }
}

function failureInOne(value: Fields): Error | undefined {
  const failure = libraryFailure(value) ?? failureInFields(value);
  if (failure || !declaresFailure(value)) return failure;
  const { error, errors } = value;
  if (isStated(error) || !Array.isArray(errors) || errors.length === 0) return errorFromEnvelope(value);
  return failedCalls(errors, counted(errors.length, "error"));
}

/** What only a library or the runtime makes, and so is a failure inside a list too. */
function libraryFailure(value: Fields): Error | undefined {
  if (isError(value)) return value;
  return failedResponse(value) ?? failedCall(value) ?? refusedMail(value) ?? failedCommand(value);
}

/** What `Promise.all` or `Promise.allSettled` gives. */
function failureInList(items: unknown[]): Error | undefined {
  const failures = rejectionsIn(items);
  for (const item of items) {
    const inner = isSettled(item, "fulfilled") ? read(item, "value") : item;
    const failure = isObject(inner) ? libraryFailure(inner as Fields) : undefined;
    if (failure) failures.push(failure);
  }
  return failedCalls(failures, `${failures.length} of ${items.length} calls failed`);
}

/** `{ results: await Promise.allSettled(calls) }`. */
function failureInFields(value: Fields): Error | undefined {
  if (ArrayBuffer.isView(value)) return undefined;
  const list = Object.values(value).find((field) => Array.isArray(field) && rejectionsIn(field).length > 0);
  return Array.isArray(list) ? failureInList(list) : undefined;
}

function isSettled(item: unknown, status: "fulfilled" | "rejected"): boolean {
  return isObject(item) && (item as Fields).status === status && hasOnly(item, settledKeys);
}

function rejectionsIn(items: unknown[]): unknown[] {
  const reasons = items.filter((item) => isSettled(item, "rejected")).map((item) => read(item, "reason"));
  // Rows can be "rejected" for a reason in words too, so those count only beside a call that was fulfilled.
  return reasons.length > 0 && items.some((item) => isSettled(item, "fulfilled")) ? reasons : reasons.filter(isObject);
}

/** Permanent, since a retry would repeat the calls that worked. A list of only failures may have left those out. */
function failedCalls(failures: unknown[], summary: string): Error | undefined {
  if (failures.length === 0) return undefined;
  const first = typeof failures[0] === "string" ? failures[0] : readText(failures[0], "message");
  // `partial` tells the classifier that the other calls may have had their effect.
  const cause = Object.assign(new AggregateError(failures.slice(0, maxFailuresKept), summary), { partial: true });
  const message =
    `${summary} in a returned list. A retry would repeat the calls that worked, so give each call a step of its own.` +
    (first && ` The first: ${first}`);
  return new PermanentError(message, { cause });
}

/** Whether this is the failure of a list of calls, some of which may have worked. */
export function isListFailure(thrown: unknown): boolean {
  return read(thrown, "cause", "partial") === true;
}

function hasOnly(value: object, allowed: ReadonlySet<string>): boolean {
  return Object.keys(value).every((key) => allowed.has(key));
}

/** The second test also finds an error of another realm, and the first a DOMException. */
function isError(value: unknown): value is Error {
  return value instanceof Error || types.isNativeError(value);
}

/** A response of any fetch that is not ok, or a 4xx or 5xx of a client that was told not to throw. */
function failedResponse(value: Fields): Error | undefined {
  const status = value.status ?? value.statusCode;
  if (typeof status !== "number" || !isObject(value.headers)) return undefined;
  const url = readText(value, "url") || readText(value, "config", "url");
  const failed = (body: unknown) => errorForResponse({ status, headers: value.headers as Headers, url }, body);
  if (value.ok === false && typeof value.text === "function") return failed(value.data ?? value.body);
  if (status < 400) return undefined;
  // axios and gaxios.
  if (isObject(value.config) && isObject(value.request)) return failed(value.data);
  // got has read the body, and node:http has not.
  if (Array.isArray(value.rawHeaders) && typeof value.pipe === "function") return failed(value.body ?? value);
  // undici's `request`.
  return typeof read(value.body, "dump") === "function" ? failed(value.body) : undefined;
}

/** `{ data: null, error }` from Supabase, Resend and openapi-fetch, and GraphQL's `{ data: null, errors }`. */
function failedCall(value: Fields): Error | undefined {
  const { data, error, errors } = value;
  if (Array.isArray(errors) && readText(errors, 0, "message") !== "" && hasOnly(value, graphqlKeys)) {
    // A request that is refused whole has no `data`. Nor has a handler's own list of errors, but those look different.
    const refusedWhole = data === undefined && !isError(errors[0]) && hasOnly(errors[0], graphqlErrorKeys);
    if (data === null || refusedWhole) return errorFromEnvelope({ error: errors[0] });
  }
  const failed = isObject(error) && !Array.isArray(error) && ("data" in value || isError(error));
  const refused = "error" in value && read(value.response, "ok") === false;
  return (failed || refused) && isEmptyEnvelope(value) ? errorFromEnvelope(value) : undefined;
}

function isEmptyEnvelope(value: Fields): boolean {
  // A row's `status` is a word, and a call's is a number.
  if (typeof value.status === "string" || !hasOnly(value, callKeys)) return false;
  // Supabase's auth client gives `{ user: null, session: null }` in place of null.
  const isEmpty = (field: unknown) => field === null || field === undefined || read(field, "length") === 0;
  return isEmpty(value.data) || (isError(value.error) && Object.values(value.data as object).every(isEmpty));
}

/**
 * The answer of Slack or Telegram, and what a handler's own `catch` returns. In a list these are lines of a report, and
 * so are not looked for.
 */
function declaresFailure(value: Fields): boolean {
  const { ok, success, status, error, errors, message } = value;
  const hasError = isStated(error) || (Array.isArray(errors) && errors.length > 0);
  if (ok === false || success === false) return hasError || isStated(message) || Boolean(value.error_code);
  if (typeof error === "string" && error !== "" && value.data === null && isEmptyEnvelope(value)) return true;
  // Any other word is the state of a row.
  const says = typeof status === "string" ? status === "error" && (hasError || isStated(message)) : hasError;
  return says && (value.data ?? null) === null && hasOnly(value, errorKeys);
}

/** A number is a count or a measure, and an empty text, list or object says that nothing went wrong. */
function isStated(error: unknown): boolean {
  if (isObject(error)) return isError(error) || Object.keys(error).length > 0;
  return error === true || (typeof error === "string" && error !== "");
}

/** An Error with the fields of the envelope's own error, and with the status and headers that stood beside it. */
function errorFromEnvelope(envelope: Fields): Error {
  const { error } = envelope;
  const statuses = [envelope.status, envelope.statusCode, read(envelope.response, "status")];
  const status = statuses.find((found) => Number(found) >= 300);
  if (isError(error) && status === undefined) return error;
  const words = [error, read(error, "message"), envelope.message, envelope.description].find(
    (text) => text && typeof text === "string",
  );
  const message = words ?? (status === undefined ? "A failure was returned with no message." : `HTTP ${status}`);
  const thrown = new Error(String(message), isError(error) ? { cause: error } : undefined);
  const fields: Fields = Object.fromEntries(detailKeys.map((key) => [key, read(error, key)]));
  fields.status = status ?? fields.status;
  fields.headers = envelope.headers ?? read(envelope.response, "headers");
  fields.body = envelope.ok === false ? envelope : error;
  for (const [key, value] of Object.entries(fields)) {
    // Not enumerable, so that logging the error prints no cookie and no row's values.
    if (value !== undefined) Object.defineProperty(thrown, key, { value, configurable: true, writable: true });
  }
  return thrown;
}

/** nodemailer's report of a mail that reached nobody. If some got it, a retry would send it to them again. */
function refusedMail(value: Fields): Error | undefined {
  if (!isObject(value.envelope) || read(value.accepted, "length") !== 0) return undefined;
  if (readList(value, "rejected", 1).length === 0) return undefined;
  const refusals = readList(value, "rejectedErrors", maxFailuresKept);
  return new AggregateError(refusals, "The mail server refused every recipient.");
}

/** What `spawnSync` gives for a command that did not start, was killed or did not exit with 0. */
function failedCommand(value: Fields): Error | undefined {
  if (typeof value.pid !== "number" || value.status === 0) return undefined;
  if (!("output" in value && "signal" in value && "stdout" in value && "stderr" in value)) return undefined;
  if (isError(value.error)) return value.error;
  const ending = value.status === null ? `was ended by ${value.signal}` : `exited with status ${value.status}`;
  return new Error(`The command ${ending}. ${value.stderr ?? ""}`.trim());
}

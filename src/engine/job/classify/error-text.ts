import { REDACTED } from "../../../base/secrets/spans.js";
import { bodyOf, sentencesOf, statusOf } from "./answer.js";
import { isSchemaError } from "./program.js";
import { isObject, membersOf, read, readList, readText } from "./thrown.js";

const maxIssuesShown = 5;
const maxSqlParameters = 65_535;
const maxCharsSearched = 16_000;
const maxCharsCompared = 200;

/** A readable message for any thrown value, not yet scrubbed. It never dumps an object: clients hold credentials. */
export function messageText(thrown: unknown): string {
  if (typeof thrown === "string") return thrown || "An empty string was thrown instead of an Error.";
  if (!isObject(thrown)) return `${String(thrown)} was thrown instead of an Error.`;
  if (isSchemaError(thrown)) return summariseIssues(thrown);
  const status = statusOf(thrown);
  const message =
    readText(thrown, "message") ||
    // Node leaves the message empty when every address of a host refuses.
    readText(membersOf(thrown, 1)[0], "message") ||
    readText(thrown, "originalMessage") ||
    readText(thrown, "error") ||
    readText(thrown, "error", "message") ||
    (status === undefined ? "" : `HTTP ${status}`) ||
    readText(thrown, "code") ||
    readText(thrown, "reason") ||
    "No message was given.";
  return status === undefined ? message : withProviderReason(message, thrown);
}

/** zod's own message is its issues as many lines of JSON. */
function summariseIssues(error: unknown): string {
  const shown = readList(error, "issues", maxIssuesShown).map((issue) => {
    const path = readList(issue, "path", 20)
      .filter((key) => typeof key === "string" || typeof key === "number")
      .join(".");
    return `${path && `${path}: `}${readText(issue, "message")}`;
  });
  const total = read(error, "issues", "length");
  const more = typeof total === "number" && total > shown.length ? `; and ${total - shown.length} more` : "";
  return shown.join("; ") + more;
}

/** The stack with its copy of the message replaced, so that a huge message does not push out the frames. */
export function stackText(thrown: unknown, shownMessage: string): string | null {
  const stack = readText(thrown, "stack");
  if (stack === "") return null;
  const message = readText(thrown, "message");
  const start = message === "" ? -1 : stack.indexOf(message);
  if (start !== -1) return stack.slice(0, start) + shownMessage + stack.slice(start + message.length);
  // The message changed after the stack was taken, so the old one may hold what the new one leaves out.
  const frames = stack.search(/(^|\n) {4}at /);
  return frames === -1 ? shownMessage : shownMessage + stack.slice(frames);
}

/** The parameter values of every failed query among these errors, as Drizzle, postgres.js and Sequelize keep them. */
export function sqlParametersOf(errors: unknown[]): string[] {
  const values = errors
    .filter((error) => readText(error, "query") !== "" || readText(error, "sql") !== "")
    .flatMap((error) => ["params", "parameters"].flatMap((key) => readList(error, key, maxSqlParameters)))
    .filter((value) => ["string", "number", "bigint"].includes(typeof value));
  return [...new Set(values.map(String))];
}

/**
 * Drizzle ends its message with the query's parameter values, which are users' data, and the database quotes
 * a value that it refuses. The text is matched, not the class, because handlers copy messages into their own errors.
 */
export function withoutSqlParameters(message: string, parameters: readonly string[]): string {
  const query = message.indexOf("Failed query: ");
  const listed = query === -1 ? -1 : message.indexOf("\nparams: ", query);
  if (listed !== -1) return message.slice(0, listed);
  if (parameters.length === 0) return message;
  // Only the start of a message is kept, so searching all of a huge one for every value would be wasted.
  const start = message.slice(0, maxCharsSearched);
  return parameters
    .map((value) => `"${value}"`)
    .filter((quoted) => start.includes(quoted.slice(0, maxCharsCompared)))
    .reduce((text, quoted) => text.replaceAll(quoted, `"${REDACTED}"`), message);
}

/**
 * Adds the response's body to a message that gives only the status, as those of `assertOk`, axios and SendGrid do.
 * It is not cut here: scrubbing comes first, and must see each secret whole.
 */
function withProviderReason(message: string, error: unknown): string {
  const [, ...fromProvider] = sentencesOf(error);
  if (fromProvider.some((sentence) => message.includes(sentence))) return message;
  const text = textOf(bodyOf(error));
  if (text === "" || message.includes(text) || text.includes(`"${message}"`)) return message;
  const url = readText(error, "url") || readText(error, "response", "url") || readText(error, "config", "url");
  return `${message}: ${withoutAddress(text, url)}`;
}

function textOf(body: unknown): string {
  if (typeof body === "string") {
    // The start of an error page is markup, and its title says what it is about.
    const title = /^\s*</.test(body) ? /<title>([^<]{1,300})<\/title>/i.exec(body)?.[1] : undefined;
    return (title ?? body).trim();
  }
  try {
    return JSON.stringify(body) ?? "";
  } catch {
    // What JSON cannot write did not come from a server.
    return "";
  }
}

/** A webhook's path or query is often its secret, and a server's "not found" often repeats it. */
function withoutAddress(text: string, url: string): string {
  const base = "http://host.invalid";
  if (!URL.canParse(url, base)) return text;
  const { pathname, search, searchParams } = new URL(url, base);
  // Shorter parts are ordinary words and ids, which the reason needs.
  const parts = [
    ...[pathname + search, pathname].filter((part) => part.length >= 5),
    ...[...pathname.split("/"), ...searchParams.values()].filter((part) => part.length >= 20),
  ];
  return parts.reduce((rest, part) => rest.replaceAll(part, REDACTED), text);
}

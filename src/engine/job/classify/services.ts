// gRPC, Slack and SMTP, which have codes of their own in place of an HTTP status.
import { readRetryAfter } from "../../../base/retry-after.js";
import {
  type Classification,
  codeTable,
  type ErrorRule,
  noEffect,
  permanent,
  throttled,
  transient,
  unrecognised,
  withCode,
} from "./classification.js";
import { read, readList, readText } from "./thrown.js";

/** gRPC's status codes, as @grpc/grpc-js and Google Cloud's clients, such as Firestore, give them. */
const grpcStatuses: [code: number, name: string, match: Classification][] = [
  [1, "CANCELLED", transient("timeout")],
  [2, "UNKNOWN", unrecognised],
  [3, "INVALID_ARGUMENT", permanent("validation", noEffect)],
  [4, "DEADLINE_EXCEEDED", transient("timeout")],
  [5, "NOT_FOUND", permanent("not-found", noEffect)],
  [6, "ALREADY_EXISTS", permanent("conflict", noEffect)],
  [7, "PERMISSION_DENIED", permanent("auth", noEffect)],
  [8, "RESOURCE_EXHAUSTED", throttled],
  [9, "FAILED_PRECONDITION", permanent("validation", noEffect)],
  [10, "ABORTED", transient("conflict", noEffect)],
  [11, "OUT_OF_RANGE", permanent("validation", noEffect)],
  [12, "UNIMPLEMENTED", permanent("not-found", noEffect)],
  [13, "INTERNAL", transient("unavailable")],
  // Unlike HTTP's 503, this is also what a connection that drops in the middle of a call gives.
  [14, "UNAVAILABLE", transient("unavailable")],
  [15, "DATA_LOSS", permanent("other")],
  [16, "UNAUTHENTICATED", permanent("auth", noEffect)],
];

export const grpcRule: ErrorRule = (error, now) => {
  const row = grpcStatuses.find(([code]) => code === read(error, "code"));
  if (row === undefined) return undefined;
  const [code, name, match] = row;
  const message = readText(error, "message");
  // A small number alone could be a command's exit status.
  if (typeof read(error, "metadata", "getMap") !== "function" && !message.startsWith(`${code} ${name}`)) {
    return undefined;
  }
  const neverSent = code === 14 && /No connection established|Name resolution failed/.test(message);
  // The client raises this itself, also for a reply, and the message will be as large the next time.
  const tooLarge = code === 8 && message.includes("message larger than max");
  const seconds = readList(error, "statusDetails", 10)
    .map((detail) => Number(readSeconds(detail)))
    .find(Number.isFinite);
  return {
    ...(neverSent ? transient("network", noEffect) : tooLarge ? permanent("validation") : match),
    code: `gRPC ${name}`,
    retryAfterMs: readRetryAfter(() => undefined, now, seconds),
  };
};

/** The wait in Google's RetryInfo. Protobuf gives a 64-bit number as a number, as text or in two halves. */
function readSeconds(detail: unknown): number | string | undefined {
  const seconds = read(detail, "retryDelay", "seconds", "low") ?? read(detail, "retryDelay", "seconds");
  return typeof seconds === "number" || typeof seconds === "string" ? seconds : undefined;
}

const bySlackWord = codeTable([
  ["ratelimited rate_limited", throttled],
  ["service_unavailable team_added_to_org org_login_required", transient("unavailable", noEffect)],
  ["request_timeout", transient("timeout", noEffect)],
  // Slack says of these two that a part of the call may have succeeded.
  ["internal_error fatal_error", transient("unavailable")],
  ["not_authed invalid_auth account_inactive token_revoked token_expired", permanent("auth", noEffect)],
  ["missing_scope no_permission access_denied not_in_channel restricted_action", permanent("auth", noEffect)],
  ["channel_not_found user_not_found users_not_found message_not_found is_archived", permanent("not-found", noEffect)],
]);

export const slackRule: ErrorRule = (error, now) => {
  const waitOf = (seconds: unknown) => readRetryAfter(() => undefined, now, seconds);
  const code = readText(error, "code");
  // The client gives the wait in a field if it is told to reject, and in words if it runs out of retries.
  const said = /^A rate limit was exceeded \(url: [^ ]{1,500} retry-after: (\d+)\)$/.exec(readText(error, "message"));
  if (said || code === "slack_webapi_rate_limited_error") {
    return { ...throttled, code: "HTTP 429", retryAfterMs: waitOf(said ? Number(said[1]) : read(error, "retryAfter")) };
  }
  const answer = [read(error, "data"), read(error, "body")].find((found) => read(found, "ok") === false);
  const word = readText(answer, "error");
  // Others answer in this shape too, so a word that is not listed is a refusal only from Slack's own client.
  const fromClient = code === "slack_webapi_platform_error" && /^\w{1,60}$/.test(word);
  const match = bySlackWord.get(word) ?? (fromClient ? permanent("validation", noEffect) : undefined);
  return match && { ...match, code: word, retryAfterMs: waitOf(read(answer, "response_metadata", "retryAfter")) };
};

const bySmtpReply = codeTable([
  ["530 534 535 538", permanent("auth", noEffect)],
  ["552", permanent("quota", noEffect)],
]);

const byNodemailerCode = codeTable([
  ["EAUTH ENOAUTH", permanent("auth", noEffect)],
  ["EENVELOPE", permanent("validation", noEffect)],
  ["EDNS", transient("network", noEffect)],
  ["ESOCKET ECONNECTION", transient("network")],
]);

/** SMTP is the reverse of HTTP: 4xx means "try later" and 5xx means "never". */
export const smtpRule: ErrorRule = (error) => {
  const reply = read(error, "responseCode");
  const isSmtp = readText(error, "command") !== "" || readText(error, "response") !== "";
  if (isSmtp && typeof reply === "number" && Number.isInteger(reply) && reply >= 400 && reply < 600) {
    const byRange = reply < 500 ? transient("unavailable", noEffect) : permanent("validation", noEffect);
    return withCode(bySmtpReply.get(String(reply)) ?? byRange, `SMTP ${reply}`);
  }
  const code = readText(error, "code");
  // nodemailer overwrites the socket's own code, but leaves the system call that failed.
  if (code === "ESOCKET" && readText(error, "syscall") === "connect")
    return transient("network", { ...noEffect, code });
  return withCode(byNodemailerCode.get(code), code);
};

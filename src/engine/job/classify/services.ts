// gRPC's status codes, as @grpc/grpc-js and Google Cloud's clients, such as Firestore, give them.
import { readRetryAfter } from "../../../base/retry-after.js";
import { read, readList, readText } from "./thrown.js";
import { noEffect, permanent, type Rule, transient, unrecognised, type Verdict } from "./verdict.js";

const statuses: [code: number, name: string, verdict: Verdict][] = [
  [1, "CANCELLED", transient("timeout")],
  [2, "UNKNOWN", unrecognised],
  [3, "INVALID_ARGUMENT", permanent("validation", noEffect)],
  [4, "DEADLINE_EXCEEDED", transient("timeout")],
  [5, "NOT_FOUND", permanent("not-found", noEffect)],
  [6, "ALREADY_EXISTS", permanent("conflict", noEffect)],
  [7, "PERMISSION_DENIED", permanent("auth", noEffect)],
  [8, "RESOURCE_EXHAUSTED", transient("rate-limit", noEffect)],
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

export const grpcRule: Rule = (error, now) => {
  const row = statuses.find(([code]) => code === read(error, "code"));
  if (row === undefined) return undefined;
  const [code, name, verdict] = row;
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
    ...(neverSent ? transient("network", noEffect) : tooLarge ? permanent("validation") : verdict),
    code: `gRPC ${name}`,
    retryAfterMs: readRetryAfter(() => undefined, now, seconds),
  };
};

/** The wait in Google's RetryInfo. Protobuf gives a 64-bit number as a number, as text or in two halves. */
function readSeconds(detail: unknown): number | string | undefined {
  const seconds = read(detail, "retryDelay", "seconds", "low") ?? read(detail, "retryDelay", "seconds");
  return typeof seconds === "number" || typeof seconds === "string" ? seconds : undefined;
}

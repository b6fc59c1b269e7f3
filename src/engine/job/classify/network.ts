import {
  type Classification,
  codeTable,
  type ErrorRule,
  noEffect,
  patternTable,
  permanent,
  transient,
  withCode,
} from "./classification.js";
import { read, readText } from "./thrown.js";

const byCode = codeTable([
  ["ECONNREFUSED ENOTFOUND EAI_AGAIN EAI_FAIL EADDRNOTAVAIL", transient("network", noEffect)],
  ["ECONNRESET ECONNABORTED EPIPE EHOSTUNREACH EHOSTDOWN ENETUNREACH ENETDOWN ENETRESET", transient("network")],
  ["UND_ERR_SOCKET UND_ERR_CLOSED UND_ERR_RES_CONTENT_LENGTH_MISMATCH", transient("network")],
  ["ERR_STREAM_PREMATURE_CLOSE ERR_HTTP2_STREAM_ERROR ERR_HTTP2_GOAWAY_SESSION", transient("network")],
  ["ETIMEDOUT ESOCKETTIMEDOUT ERR_SOCKET_TIMEOUT UND_ERR_HEADERS_TIMEOUT UND_ERR_BODY_TIMEOUT", transient("timeout")],
  ["UND_ERR_CONNECT_TIMEOUT ERR_SOCKET_CONNECTION_TIMEOUT", transient("timeout", noEffect)],
  ["ERR_INVALID_URL ERR_INVALID_PROTOCOL ERR_UNSUPPORTED_PROTOCOL", permanent("validation", noEffect)],
  // The server cannot prove who it is, and stays that way until a person replaces a certificate.
  ["CERT_HAS_EXPIRED CERT_REVOKED ERR_TLS_CERT_ALTNAME_INVALID", permanent("auth", noEffect)],
  ["DEPTH_ZERO_SELF_SIGNED_CERT SELF_SIGNED_CERT_IN_CHAIN", permanent("auth", noEffect)],
  ["UNABLE_TO_VERIFY_LEAF_SIGNATURE UNABLE_TO_GET_ISSUER_CERT_LOCALLY", permanent("auth", noEffect)],
]);

export const isNetworkCode = (code: string): boolean => byCode.has(code);

export const networkRule: ErrorRule = (error) => {
  const code = readText(error, "code");
  const syscall = readText(error, "syscall");
  // axios borrows this socket code for its own timeout.
  if (code === "ECONNABORTED" && syscall === "") return transient("timeout", { code });
  // A server that is restarting has no Unix socket file.
  if (code === "ENOENT" && syscall === "connect") return transient("network", { ...noEffect, code });
  const match = byCode.get(code);
  return match && { ...match, code, effectUnknown: match.effectUnknown && syscall !== "connect" };
};

// Aborting a controller from a timer is the usual way to give a call a timeout.
const aborted = transient("timeout");
const broken = transient("network");

/** Clients that keep nothing of a broken call but words: OpenAI, Anthropic, Supabase, Resend, Postmark and axios. */
const byMessage = patternTable([
  [/^(TypeError: )?fetch failed$/, broken],
  [/^(TypeError: terminated|stream has been aborted)$/, broken],
  [/^Connection error\./, broken],
  [/^Unable to fetch data\. The request could not be resolved/, broken],
  [/^Request (timed out\.$|was aborted\.$|to \S{1,300} timed out)/, aborted],
  [/^Connection to \S{1,300} failed: /, broken],
  [/^((Abort|Timeout)Error: |(This|The) operation was aborted)/, aborted],
]);

/** Wrappers that say only that a call broke off. Their cause, when it is known, says more. */
export const brokenCallRule: ErrorRule = (error) => {
  const name = readText(error, "name");
  const type = readText(error, "type");
  const code = readText(error, "code");
  const message = readText(error, "message");
  if (name === "TypeError" && (message === "fetch failed" || message === "terminated")) {
    const refusedByFetch = /^(bad port|unknown scheme)$/.test(readText(error, "cause", "message"));
    if (refusedByFetch) return permanent("validation", noEffect);
    // The server answered, so the request may have had its effect, and it will answer the same again.
    const redirected = /^(unexpected redirect|redirect count exceeded)$/.test(readText(error, "cause", "message"));
    return redirected ? permanent("other", { code: "redirect" }) : broken;
  }
  if (name === "AbortError" || code === "ERR_CANCELED" || /^(request|body)-timeout$/.test(type)) return aborted;
  if (code === "ERR_NETWORK" || type === "StripeConnectionError") return broken;
  return quotedCode(error, message) ?? byMessage(message);
};

/** Mailgun has the socket's code as its message, and Supabase has it in brackets among its details. */
function quotedCode(error: unknown, message: string): Classification | undefined {
  const details = read(error, "hint") === undefined ? "" : readText(error, "details");
  const code = /\(([A-Z_]{5,40})\)$/m.exec(details)?.[1] ?? message;
  return withCode(byCode.get(code), code);
}

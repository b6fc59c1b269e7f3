import { readText, typeOf } from "./thrown.js";
import { noEffect, permanent, type Rule, transient, verdictTable } from "./verdict.js";

const byCode = verdictTable([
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

export const networkRule: Rule = (error) => {
  const code = readText(error, "code");
  const syscall = readText(error, "syscall");
  // axios borrows this socket code for its own timeout.
  if (code === "ECONNABORTED" && syscall === "") return transient("timeout", { code });
  // A server that is restarting has no Unix socket file.
  if (code === "ENOENT" && syscall === "connect") return transient("network", { ...noEffect, code });
  const verdict = byCode.get(code);
  return verdict && { ...verdict, code, effectUnknown: verdict.effectUnknown && syscall !== "connect" };
};

const byType = verdictTable([
  ["APIConnectionTimeoutError", transient("timeout")],
  // Aborting a controller from a timer is the usual way to give a call a timeout.
  ["AbortError APIUserAbortError CanceledError", transient("timeout")],
  ["APIConnectionError StripeConnectionError", transient("network")],
]);

/** Wrappers that say only that a call broke off. Their cause, when it is known, says more. */
export const brokenCallRule: Rule = (error) => {
  const type = typeOf(error);
  const message = readText(error, "message");
  if (type === "TypeError" && (message === "fetch failed" || message === "terminated")) {
    const refusedByFetch = /^(bad port|unknown scheme)$/.test(readText(error, "cause", "message"));
    return refusedByFetch ? permanent("validation", noEffect) : transient("network");
  }
  if (readText(error, "code") === "ERR_NETWORK" || message === "stream has been aborted") return transient("network");
  return byType.get(type);
};

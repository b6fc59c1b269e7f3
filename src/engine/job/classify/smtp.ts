import { read, readText } from "./thrown.js";
import { noEffect, permanent, type Rule, transient, verdictTable, withCode } from "./verdict.js";

const byReply = verdictTable([
  ["530 534 535 538", permanent("auth", noEffect)],
  ["552", permanent("quota", noEffect)],
]);

const byNodemailerCode = verdictTable([
  ["EAUTH ENOAUTH", permanent("auth", noEffect)],
  ["EENVELOPE", permanent("validation", noEffect)],
  ["EDNS", transient("network", noEffect)],
  ["ESOCKET ECONNECTION", transient("network")],
]);

/** SMTP is the reverse of HTTP: 4xx means "try later" and 5xx means "never". */
export const smtpRule: Rule = (error) => {
  const reply = read(error, "responseCode");
  const isSmtp = readText(error, "command") !== "" || readText(error, "response") !== "";
  if (isSmtp && typeof reply === "number" && Number.isInteger(reply) && reply >= 400 && reply < 600) {
    const byRange = reply < 500 ? transient("unavailable", noEffect) : permanent("validation", noEffect);
    return withCode(byReply.get(String(reply)) ?? byRange, `SMTP ${reply}`);
  }
  const code = readText(error, "code");
  // nodemailer overwrites the socket's own code, but leaves the system call that failed.
  if (code === "ESOCKET" && readText(error, "syscall") === "connect")
    return transient("network", { ...noEffect, code });
  return withCode(byNodemailerCode.get(code), code);
};

// ioredis and node-redis give no codes. A server's refusal starts with a word in capitals, and the rest are sentences.
import { readText } from "./thrown.js";
import { noEffect, permanent, type Rule, transient, type Verdict, verdictTable, withCode } from "./verdict.js";

const overloaded = transient("unavailable", { ...noEffect, overload: true });

const byFirstWord = verdictTable([
  ["LOADING BUSY TRYAGAIN CLUSTERDOWN MASTERDOWN READONLY MISCONF NOREPLICAS", transient("unavailable", noEffect)],
  ["OOM", overloaded],
  ["NOAUTH WRONGPASS NOPERM", permanent("auth", noEffect)],
  ["WRONGTYPE CROSSSLOT", permanent("bug", noEffect)],
]);

const code = "Redis connection";

const byMessage: [RegExp, Verdict][] = [
  [/^ERR max number of clients reached/, { ...overloaded, code }],
  [
    /^ERR (unknown command|wrong number of arguments|syntax error)/,
    permanent("bug", { ...noEffect, code: "Redis ERR" }),
  ],
  // The command may have been sent before the connection ended.
  [/^(Connection is closed\.|Socket closed unexpectedly)$/, transient("network", { code })],
  [/^Reached the max retries per request limit/, transient("network", { code })],
  [/^(Stream isn't writeable and|The client is offline$)/, transient("network", { ...noEffect, code })],
  [/^Command timed out($| after \d+ms waiting for a reply)/, transient("timeout", { code: "Redis command" })],
];

export const redisRule: Rule = (error) => {
  const message = readText(error, "message");
  const word = /^([A-Z]{3,11}) /.exec(message)?.[1] ?? "";
  return withCode(byFirstWord.get(word), `Redis ${word}`) ?? byMessage.find(([pattern]) => pattern.test(message))?.[1];
};

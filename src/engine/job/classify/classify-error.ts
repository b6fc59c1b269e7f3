import { kindBrand } from "../handler-errors.js";
import { errorClasses } from "../job-error.js";
import { type Classification, type ErrorRule, noEffect, unrecognised } from "./classification.js";
import { mongoRule, mysqlRule, postgrestRule, prismaRule, redisRule } from "./data-stores.js";
import { httpRule, sdkRule } from "./http.js";
import { brokenCallRule, networkRule } from "./network.js";
import { bugRule, namedErrorRule, schemaRule } from "./program.js";
import { grpcRule, slackRule, smtpRule } from "./services.js";
import { postgresRule, sequelizeRule, sqliteRule } from "./sql.js";
import { causeOf, isObject, membersOf, read } from "./thrown.js";

/** These know enough to decide without the cause. The first match wins, so the more specific come first. */
const decisiveRules: ErrorRule[] = [
  namedErrorRule,
  schemaRule,
  prismaRule,
  postgresRule,
  postgrestRule,
  sqliteRule,
  mysqlRule,
  sequelizeRule,
  mongoRule,
  grpcRule,
  slackRule,
  smtpRule,
  sdkRule,
  httpRule,
  networkRule,
];

/** These apply only when no cause is recognised: fetch's TypeError around a refused connection is no bug. */
const fallbackRules: ErrorRule[] = [brokenCallRule, redisRule, bugRule];

/** Causes can be circular, or made up without end by a getter. */
const maxErrorsVisited = 100;

/** Applies the built-in rules to a thrown value and everything that it wraps. */
export function classifyError(thrown: unknown, now: number): Classification {
  let visited = 0;

  function visit(error: unknown): Classification | undefined {
    if (!isObject(error) || ++visited > maxErrorsVisited) return undefined;
    const cause = causeOf(error);
    const kind = declaredKind(error);
    if (kind) {
      const beneath = cause === undefined ? { ...unrecognised, ...noEffect } : (visit(cause) ?? unrecognised);
      return { ...withDeclaredDetails(beneath, error), kind };
    }
    const combined = combine(membersOf(error, maxErrorsVisited).map(visit));
    // Of a returned list of calls, those that did not fail have had their effect.
    if (combined) return read(error, "partial") === true ? { ...combined, effectUnknown: true } : combined;
    return firstMatch(decisiveRules, error, now) ?? visit(cause) ?? firstMatch(fallbackRules, error, now);
  }

  return visit(thrown) ?? unrecognised;
}

/** The kind of a PermanentError or TransientError from any copy of the package. */
export function declaredKind(error: unknown): "permanent" | "transient" | undefined {
  const kind = read(error, kindBrand);
  return kind === "permanent" || kind === "transient" ? kind : undefined;
}

function withDeclaredDetails(beneath: Classification, error: unknown): Classification {
  const declaredClass = read(error, "class");
  const waitMs = read(error, "retryAfterMs");
  return {
    ...beneath,
    class: errorClasses.find((known) => known === declaredClass) ?? beneath.class,
    retryAfterMs: typeof waitMs === "number" && Number.isFinite(waitMs) && waitMs >= 0 ? waitMs : beneath.retryAfterMs,
  };
}

function firstMatch(rules: ErrorRule[], error: unknown, now: number): Classification | undefined {
  for (const rule of rules) {
    const match = rule(error, now);
    if (match) return match;
  }
  return undefined;
}

/** Several failures at once are permanent only if every one of them is. */
function combine(members: (Classification | undefined)[]): Classification | undefined {
  if (members.every((member) => member === undefined)) return undefined;
  const matches = members.map((member) => member ?? unrecognised);
  const leading =
    matches.find(({ kind }) => kind === "transient") ?? matches.find(({ kind }) => kind === "unknown") ?? matches[0];
  const waits = matches.flatMap(({ retryAfterMs }) => retryAfterMs ?? []);
  return {
    ...(leading ?? unrecognised),
    retryAfterMs: waits.length > 0 ? Math.max(...waits) : null,
    overload: matches.some(({ overload }) => overload),
    effectUnknown: matches.some(({ effectUnknown }) => effectUnknown),
  };
}

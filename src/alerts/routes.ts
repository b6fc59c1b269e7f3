import { type RuleName, ruleNames, type Severity, severities } from "../admin/inspect/finding.js";
import { type Duration, parseDuration } from "../base/duration.js";
import { UsageError } from "../base/errors.js";
import { optional, readChoice, readList, readName, readOptions, readText, requireKnown } from "../base/options.js";

type OneOrMore<T> = T | readonly T[];

/** One tier of an escalation: who is told, and when. */
export interface EscalationTier {
  /** Names from `alerts.channels`. */
  to: OneOrMore<string>;
  /** Counted from the incident's first message. The first tier has none. */
  after?: Duration;
}

/** It matches an incident that meets every condition given. A list means any of its values. */
export interface RouteOptions {
  /** Incidents about a job or monitor with this `owner`. */
  owner?: OneOrMore<string>;
  /** Incidents about this queue or its jobs. */
  queue?: OneOrMore<string>;
  /** Incidents of this rule. */
  rule?: OneOrMore<RuleName>;
  /** Incidents of this severity. */
  severity?: OneOrMore<Severity>;
  /** Names from `alerts.channels`. A route has either this or `escalation`. */
  to?: OneOrMore<string>;
  /** Who is told first, and who next while nobody acknowledges. */
  escalation?: readonly EscalationTier[];
}

export interface Tier {
  to: string[];
  afterMs: number;
}

const conditions = ["owner", "queue", "rule", "severity"] as const;

/** A condition that is null holds for every incident. */
export type Route = Record<(typeof conditions)[number], string[] | null> & { escalation: Tier[] };

export interface Routing {
  routes: Route[];
  /** For an incident that no route matches. */
  escalation: Tier[];
}

/** What routes look at. An incident that spans job types has several owners and queues. */
export interface Concern {
  rule: RuleName;
  severity: Severity;
  owners: readonly string[];
  queues: readonly string[];
}

/** The tiers of the first route that matches, and its index; -1 for none. */
export function routeFor(
  { routes, escalation }: Routing,
  concern: Concern,
): { tiers: Tier[]; index: number; reason: string } {
  const values = { owner: concern.owners, queue: concern.queues, rule: [concern.rule], severity: [concern.severity] };
  const index = routes.findIndex((route) =>
    conditions.every((name) => route[name] === null || values[name].some((value) => route[name]?.includes(value))),
  );
  const route = routes[index];
  return route
    ? { tiers: route.escalation, index, reason: `It matches alerts.routes[${index}].` }
    : { tiers: escalation, index, reason: "No route matches it." };
}

export function readEscalation(value: unknown, what: string, channels: readonly string[]): Tier[] {
  const tiers = readList(value, what, (tier, where): Tier => {
    const given = readOptions(tier, where, ["to", "after"]);
    return {
      to: readRecipients(given.to, `${where}.to`, channels),
      afterMs: parseDuration(given.after ?? 0, `${where}.after`),
    };
  });
  const [first] = tiers;
  if (!first) throw new UsageError(`${what} is empty. Give it a tier, such as { to: ["oncall"] }, or leave it out.`);
  if (first.afterMs > 0) {
    throw new UsageError(`${what}[0] gets the first message, so it takes no "after". To delay that, set groupWait.`);
  }
  const early = tiers.findIndex((tier, index) => tier.afterMs <= (tiers[index - 1]?.afterMs ?? -1));
  if (early !== -1) {
    throw new UsageError(
      `${what}[${early}] needs an "after" that is later than the tier before it. Each counts from the first message.`,
    );
  }
  return tiers;
}

export function readRoute(value: unknown, what: string, channels: readonly string[]): Route {
  const given = readOptions(value, what, [...conditions, "to", "escalation"]);
  if (conditions.every((name) => given[name] === undefined)) {
    throw new UsageError(
      `${what} needs an owner, queue, rule or severity. For all other incidents, set alerts.escalation.`,
    );
  }
  if ((given.to === undefined) === (given.escalation === undefined)) {
    throw new UsageError(`${what} needs either "to" or "escalation", and not both.`);
  }
  const condition = (name: (typeof conditions)[number], read: (item: unknown, what: string) => string) =>
    optional(given[name], (values) => readOneOrMore(values, `${what}.${name}`, read));
  return {
    owner: condition("owner", (item, where) => readText(item, where, 1_000)),
    queue: condition("queue", readName),
    rule: condition("rule", (item, where) => readChoice(item, where, ruleNames)),
    severity: condition("severity", (item, where) => readChoice(item, where, severities)),
    escalation:
      given.to === undefined
        ? readEscalation(given.escalation, `${what}.escalation`, channels)
        : [{ to: readRecipients(given.to, `${what}.to`, channels), afterMs: 0 }],
  };
}

function readRecipients(value: unknown, what: string, channels: readonly string[]): string[] {
  return readOneOrMore(value, what, (item, where) => requireKnown(readName(item, where), channels, where, "channel"));
}

function readOneOrMore(value: unknown, what: string, read: (item: unknown, what: string) => string): string[] {
  const items = Array.isArray(value) ? readList(value, what, read) : [read(value, what)];
  if (items.length === 0) throw new UsageError(`${what} is empty. Give it at least one value.`);
  return [...new Set(items)];
}

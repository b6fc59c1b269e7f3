import type { RuleName } from "../admin/inspect/finding.js";
import { type Duration, parseDuration } from "../base/duration.js";
import { UsageError } from "../base/errors.js";
import {
  optional,
  readDurationAtLeast,
  readInteger,
  readList,
  readName,
  readOptions,
  readRecord,
  readText,
  requireKnown,
} from "../base/options.js";
import { isBuiltIn } from "../engine/job/internal-names.js";
import type { Alert } from "./message.js";
import { type EscalationTier, type RouteOptions, type Routing, readEscalation, readRoute } from "./routes.js";
import { type RulesOptions, type RulesSettings, resolveRules } from "./rule-options.js";

/** A place that alerts go to, as `webhook()` makes it. */
export interface Channel {
  /** Resolves once the other side has the alert. After a rejection it is called again later, with the same `id`. */
  send(alert: Alert, delivery: Delivery): Promise<void>;
}

export interface Delivery {
  id: string;
  signal: AbortSignal;
  /** Logs a fault that did not keep the alert from going out. */
  warn?(message: string): void;
}

/** The config's `alerts`: where they go, and when they are sent. */
export interface AlertOptions {
  /** By a name of your choice. With none, alerts go to standard error. */
  channels?: Record<string, Channel>;
  /** Who is told first, and who next while nobody acknowledges. Default: every channel at once. */
  escalation?: readonly EscalationTier[];
  /** Other channels or tiers for some incidents. The first route that matches decides. */
  routes?: readonly RouteOptions[];
  /** How many dead letters, or stuck or slow attempts, make a first alert: for all jobs, or by job name. Default 1. */
  threshold?: number | Record<string, number>;
  /** The time without a message after which an unacknowledged incident sends a reminder, or false. Default 24 h. */
  remindEvery?: Duration | false;
  /** What each channel gets at most, before the rest is held for a digest. Default 20 messages in 10 min. */
  floodBrake?: {
    /** The most messages in each `per`. Default 20. */
    limit?: number;
    /** The period of `limit`. Default 10 min. */
    per?: Duration;
  };
  /** Where people open the dashboard. Alerts then link to their incident. */
  dashboardUrl?: string | undefined;
  /** How long a message waits, so that one covers a whole burst of failures. Default 30 s. */
  groupWait?: Duration;
  /** How long after a message more of the same is no news. Default 15 min. */
  cooldown?: Duration;
  /** The quiet time that ends an incident about a rate, an age or pressure. Default 10 min. */
  resolveAfter?: Duration;
  /** Switches rules on or off, also for single jobs or queues. `slow` is off unless set; the others are on. */
  rules?: RulesOptions;
}

export interface AlertTimings {
  groupWaitMs: number;
  cooldownMs: number;
  resolveAfterMs: number;
  remindEveryMs: number | null;
}

export interface FloodBrake {
  limit: number;
  perMs: number;
}

interface AlertPolicy extends AlertTimings, Routing {
  threshold: number | Record<string, number>;
  floodBrake: FloodBrake;
  /** Without a slash at its end. */
  dashboardUrl: string | null;
  rules: RulesSettings;
}

export interface AlertConfig extends AlertPolicy {
  channels: ReadonlyMap<string, Channel>;
}

/** What is published for processes without the config. A channel is only a name here, since its URL is a secret. */
export interface AlertSettings extends AlertPolicy {
  environment: string;
  channels: string[];
}

/** The channel that every process has. */
export const STANDARD_ERROR = "standard-error";

/** The rules that count failed jobs. With the others, one is already as bad as it gets. */
const countingRules: readonly RuleName[] = ["dead-letters", "stuck", "slow"];

const optionNames = [
  "channels",
  "escalation",
  "routes",
  "threshold",
  "groupWait",
  "cooldown",
  "remindEvery",
  "resolveAfter",
  "floodBrake",
  "dashboardUrl",
  "rules",
] as const;

export function resolveAlerts(options: unknown): AlertConfig {
  const given = readOptions(options, "alerts", optionNames);
  const channels = new Map(Object.entries(readRecord(given.channels, "alerts.channels")).map(readChannel));
  const names = [...channels.keys()];
  const everyone = [{ to: namesOf(channels), afterMs: 0 }];
  const remindEvery = given.remindEvery ?? "24h";
  return {
    channels,
    escalation: optional(given.escalation, (tiers) => readEscalation(tiers, "alerts.escalation", names)) ?? everyone,
    routes: readList(given.routes, "alerts.routes", (route, what) => readRoute(route, what, names)),
    threshold: readThreshold(given.threshold ?? 1),
    groupWaitMs: parseDuration(given.groupWait ?? "30s", "alerts.groupWait"),
    cooldownMs: parseDuration(given.cooldown ?? "15m", "alerts.cooldown"),
    remindEveryMs: remindEvery === false ? null : readDurationAtLeast(remindEvery, "alerts.remindEvery", 1_000),
    resolveAfterMs: parseDuration(given.resolveAfter ?? "10m", "alerts.resolveAfter"),
    floodBrake: readFloodBrake(given.floodBrake),
    dashboardUrl: optional(given.dashboardUrl, readDashboardUrl),
    rules: resolveRules(given.rules),
  };
}

/** Refuses a route or threshold that can match nothing. A config that lists no jobs may be meant for those of others. */
export function checkAlertNames(
  { routes, threshold }: AlertConfig,
  jobs: ReadonlyMap<string, unknown>,
  queues: ReadonlyMap<string, unknown>,
): void {
  if (jobs.size === 0) return;
  for (const [index, route] of routes.entries()) {
    for (const queue of route.queue ?? [])
      requireKnown(queue, [...queues.keys()], `alerts.routes[${index}].queue`, "queue");
  }
  if (typeof threshold === "number") return;
  for (const name of Object.keys(threshold)) requireKnown(name, [...jobs.keys()], "alerts.threshold", "job");
}

export function thresholdFor(
  { threshold }: AlertPolicy,
  { rule, subject }: { rule: RuleName; subject: string },
): number {
  if (!countingRules.includes(rule) || isBuiltIn(subject)) return 1;
  if (typeof threshold === "number") return threshold;
  return (Object.hasOwn(threshold, subject) && threshold[subject]) || 1;
}

function readThreshold(value: unknown): AlertPolicy["threshold"] {
  const read = (count: unknown, what: string) => readInteger(count, what, 1, 1_000_000);
  if (typeof value !== "object") return read(value, "alerts.threshold");
  const byJob = Object.entries(readRecord(value, "alerts.threshold"));
  return Object.fromEntries(byJob.map(([name, count]) => [name, read(count, `alerts.threshold.${name}`)]));
}

function readFloodBrake(value: unknown): FloodBrake {
  const given = readOptions(value, "alerts.floodBrake", ["limit", "per"]);
  return {
    limit: readInteger(given.limit ?? 20, "alerts.floodBrake.limit", 1, 100_000),
    perMs: readDurationAtLeast(given.per ?? "10m", "alerts.floodBrake.per", 1_000),
  };
}

function readDashboardUrl(value: unknown): string {
  const text = readText(value, "alerts.dashboardUrl", 500);
  const url = /^\s*https?:\/\//i.test(text) && URL.canParse(text) ? new URL(text) : null;
  if (!url) throw new UsageError('alerts.dashboardUrl is not an HTTP URL. Write it like "https://example.com/jobs".');
  if (url.username || url.password || url.search) {
    throw new UsageError(
      "alerts.dashboardUrl is sent in every alert, so it may have no login and no query. Remove them.",
    );
  }
  return url.origin + url.pathname.replace(/(?<!\/)\/+$/, "");
}

function readChannel([name, value]: [string, unknown]): [string, Channel] {
  if (name === "send" && typeof value === "function") {
    throw new UsageError("alerts.channels is a channel without a name. Write channels: { oncall: webhook({ url }) }.");
  }
  if (readName(name, "alerts.channels: the name") === STANDARD_ERROR) {
    throw new UsageError(`alerts.channels: the name "${name}" belongs to the built-in channel. Choose another.`);
  }
  if (typeof (value as Partial<Channel> | null | undefined)?.send !== "function") {
    throw new UsageError(`alerts.channels.${name} is not a channel. Make one with webhook({ url }).`);
  }
  return [name, value as Channel];
}

export function alertSettings({ channels, ...policy }: AlertConfig, environment: string): AlertSettings {
  return { environment, channels: namesOf(channels), ...policy };
}

function namesOf(channels: AlertConfig["channels"]): string[] {
  return channels.size > 0 ? [...channels.keys()] : [STANDARD_ERROR];
}

import { type AlertOptions, checkAlertNames, resolveAlerts } from "../alerts/options.js";
import { checkRuleNames } from "../alerts/rule-options.js";
import { readLogger } from "../base/default-logger.js";
import type { Duration } from "../base/duration.js";
import { UsageError } from "../base/errors.js";
import type { Logger } from "../base/logger.js";
import {
  checkFunction,
  optional,
  readDurationAtLeast,
  readKeepTime,
  readList,
  readName,
  readOptions,
  readRecord,
  readSecretUrl,
} from "../base/options.js";
import { parseKeys } from "../base/secrets/seal.js";
import { type Rate, type RateOptions, readRate } from "../base/token-bucket.js";
import type { PgPool } from "../db/target.js";
import type { AnyJob } from "../engine/job/job.js";
import { checkFormerNames, definitionOf, type JobDefinition } from "../engine/job/job-definition.js";
import type { FinishedState } from "../engine/job/job-view.js";
import { checkReserves, type QueueOptions, readCap, readQueues } from "../engine/job/queue-policy.js";
import { type Retention, requireKeyForSecrets } from "../engine/settings.js";
import { ErrorHook, type OnError } from "../engine/telemetry/error-hook.js";
import { type OpenTelemetryApi, readTracing } from "../engine/telemetry/tracing.js";
import { type MonitorOptions, readMonitors } from "../features/monitors/options.js";
import { readSchedules, type ScheduleOptions, type SchedulesOf } from "../features/schedules/options.js";
import { readRelease } from "../ops/export/release.js";
import type { AllSettings } from "../ops/settings.js";
import { readDatabase } from "./database.js";
import { features } from "./features.js";
import { noteCaller } from "./project-folder.js";

/** What `jobwarden.config.ts` exports and `createWarden` takes. */
export interface Config {
  /** `postgres://…`, `sqlite:PATH` or a `pg` Pool. Default: `JOBWARDEN_DATABASE_URL`, then in development `sqlite:./jobwarden.db`. */
  database?: string | PgPool;
  /** Named in alerts. Default: `NODE_ENV`, then `"development"`. */
  environment?: string;
  /** Names the deployed code in alerts. Default: `JOBWARDEN_RELEASE`, then the host's commit variable. */
  release?: string;
  /** The job types, from `defineJob`. Workers run those that have a handler. */
  jobs?: readonly AnyJob[];
  /** The most jobs that run at once, in every queue and on all workers together. Default: no cap. */
  globalConcurrency?: number;
  /** Limits by the queue's name. */
  queues?: Record<string, QueueOptions>;
  /** Jobs that run by the clock, by a name of your choice. */
  schedules?: Record<string, ScheduleOptions>;
  /** Rates by a name of your choice, for `ctx.throttle`. */
  throttles?: Record<string, RateOptions>;
  /** Your own sign of pressure for adaptive queues, such as `() => pool.waitingCount > 0`. A text is taken as its reason. */
  pressureSignal?: () => boolean | string | null | undefined;
  /** Where alerts go, and when they are sent. */
  alerts?: AlertOptions;
  /** Work that runs elsewhere and reports by pings, by name. */
  monitors?: Record<string, MonitorOptions>;
  /** Gets a GET about once a minute while checks succeed, so that another service can watch the watchdog. A secret. */
  deadManUrl?: string;
  /** The silence after which a worker counts as lost. Default 15 s. */
  workerTimeout?: Duration;
  /** How often leases, timeouts and alert rules are looked at. Default 5 s. */
  checkEvery?: Duration;
  /** How long things are kept: succeeded and cancelled jobs 7 d, dismissed 30 d, dead for ever, `onceKeys` 400 d. */
  retention?: Partial<Record<FinishedState | "onceKeys", Duration>>;
  /** A pino-compatible logger, or false for none. Default: JSON lines on standard output, readable on a terminal. */
  logger?: Logger | false;
  /** Gets every failed attempt that this process records, for an error tracker. The error is a scrubbed copy. */
  onError?: OnError;
  /** The module `@opentelemetry/api`. With it, enqueues, attempts and steps make spans. */
  openTelemetry?: OpenTelemetryApi;
  /**
   * Keys of 32 bytes in base64. The first seals secrets and any opens them. Default: `JOBWARDEN_KEY`. Production needs
   * one, unless this is false: then secrets are stored unsealed.
   */
  encryptionKeys?: readonly (string | undefined)[] | false;
}

/** The options that workers and watchdogs publish. The others concern only their own process. */
const publishedNames = ["jobs", "globalConcurrency", "queues", "schedules", "monitors", "alerts", "retention"] as const;

const optionNames = [
  "database",
  "environment",
  "release",
  ...publishedNames,
  "throttles",
  "pressureSignal",
  "workerTimeout",
  "checkEvery",
  "deadManUrl",
  "logger",
  "onError",
  "openTelemetry",
  "encryptionKeys",
] as const;

/** Gives a config file its types. The config is checked by `createWarden`. */
export function defineConfig<Jobs>(config: Config & SchedulesOf<Jobs>): Config {
  return noteCaller(config);
}

const keyOptional = new WeakSet<object>();

/** For a warden that starts no worker or watchdog. Each call that would store a secret still asks for the key. */
export function withKeyOptional(config: Config): Config {
  const copy = { ...config };
  keyOptional.add(copy);
  return copy;
}

export function resolveConfig(config: unknown, env: NodeJS.ProcessEnv): AllSettings {
  const given = readOptions(config, "Config", optionNames);
  const production = env.NODE_ENV === "production" || given.environment === "production";
  const keyless = given.encryptionKeys === false;
  const keys = keyless
    ? []
    : readList(given.encryptionKeys ?? [env.JOBWARDEN_KEY], "encryptionKeys", (key) => key as string);
  const jobs = readJobs(given.jobs);
  if (given.pressureSignal !== undefined) checkFunction(given.pressureSignal, "pressureSignal");
  if (given.onError !== undefined) checkFunction(given.onError, "onError");
  const logger = readLogger(given.logger);
  const settings: AllSettings = {
    target: readDatabase(given, env),
    environment: readName(given.environment ?? (env.NODE_ENV || "development"), "environment"),
    release: readRelease(given.release, env),
    production,
    configured: publishedNames.some((name) => given[name] !== undefined),
    jobs,
    globalConcurrency: optional(given.globalConcurrency, (cap) => readCap(cap, "globalConcurrency")),
    queues: readQueues(given.queues, jobs.size > 0 ? [...jobs.values()].map(({ policy }) => policy.queue) : null),
    schedules: readSchedules(given.schedules, jobs),
    throttles: readThrottles(given.throttles),
    pressureSignal: given.pressureSignal as Config["pressureSignal"],
    alerts: resolveAlerts(given.alerts),
    monitors: optional(given.monitors, readMonitors),
    deadManUrl: optional(given.deadManUrl, (url) => readSecretUrl(url, "deadManUrl")),
    workerTimeoutMs: readDurationAtLeast(given.workerTimeout ?? "15s", "workerTimeout", 100),
    checkEveryMs: readDurationAtLeast(given.checkEvery ?? "5s", "checkEvery", 10),
    retention: readRetention(given.retention),
    logger,
    errorHook: given.onError === undefined ? null : new ErrorHook(given.onError as OnError, logger),
    tracing: readTracing(given.openTelemetry, logger),
    hooks: features,
    rules: features.flatMap((feature) => feature.rules ?? []),
    keyring: parseKeys(keys, { mustSeal: production && !keyless }),
  };
  if (!keyOptional.has(config as object)) for (const job of jobs.values()) requireKeyForSecrets(job, settings);
  const { globalConcurrency, queues } = settings;
  if (globalConcurrency !== null) checkReserves([...queues.values()], globalConcurrency, "globalConcurrency");
  checkRuleNames(settings.alerts.rules, jobs, queues);
  checkAlertNames(settings.alerts, jobs, queues);
  return settings;
}

function readJobs(value: unknown): Map<string, JobDefinition> {
  const jobs = new Map<string, JobDefinition>();
  for (const job of readList(value, "jobs", definitionOf)) {
    const { name } = job.policy;
    if ((jobs.get(name) ?? job) !== job) throw new UsageError(`Two jobs are named "${name}". Rename one of them.`);
    jobs.set(name, job);
  }
  checkFormerNames(jobs);
  return jobs;
}

function readThrottles(value: unknown): Map<string, Rate> {
  return new Map(
    Object.entries(readRecord(value, "throttles")).map(([name, rate]) => [
      readName(name, "throttles: the name"),
      readRate(rate, `throttles.${name}`),
    ]),
  );
}

function readRetention(value: unknown): Retention {
  const given = readOptions(value, "retention", ["succeeded", "cancelled", "dismissed", "dead", "onceKeys"]);
  return {
    succeeded: readKeepTime(given.succeeded ?? "7d", "retention.succeeded"),
    cancelled: readKeepTime(given.cancelled ?? "7d", "retention.cancelled"),
    dismissed: readKeepTime(given.dismissed ?? "30d", "retention.dismissed"),
    dead: optional(given.dead, (dead) => readKeepTime(dead, "retention.dead")),
    onceKeys: readKeepTime(given.onceKeys ?? "400d", "retention.onceKeys"),
  };
}

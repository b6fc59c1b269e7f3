import type { Rate } from "../../../base/token-bucket.js";
import type { JobPolicy } from "../../job/job-policy.js";
import { featureOption } from "../../job/job-policy.js";
import { defaultQueuePolicy, type QueuePolicy } from "../../job/queue-policy.js";

/** The jobs that a limit covers. The name of `all` is empty. */
export interface Scope {
  kind: "all" | "queue" | "job";
  name: string;
}

/** The job types that name one `service`. Only its hold after a 429 has this scope. */
export interface ServiceScope {
  kind: "service";
  name: string;
}

export const EVERYTHING: Scope = { kind: "all", name: "" };

/** Who set a limit: a person, or the feature of that name. These names are stored. */
export type LimitSource = "pause" | "override" | "adaptive" | "breaker" | "service";

/** A limit set while the system runs. An `override` takes the place of the configured cap; the others can only lower it. */
export interface Limit extends Scope {
  source: LimitSource;
  /** Null limits nothing, and only keeps `state`. */
  cap: number | null;
  /** At most one job starts in this time. */
  everyMs: number | null;
  since: number;
  /** It lapses by itself then. */
  until: number | null;
  /** The person who set it. */
  actor: string | null;
  reason: string | null;
  /** JSON that only its source reads. */
  state: string | null;
}

/** It is stored once. In `LimitRules`, each job type that names the service has a copy as a limit of its own. */
export type ServiceLimit = Omit<Limit, "kind"> & ServiceScope;

/** All that decides whether a job may start: the published settings and the limits set since. */
export interface LimitRules {
  globalConcurrency: number | null;
  queues: ReadonlyMap<string, QueuePolicy>;
  jobs: ReadonlyMap<string, JobPolicy>;
  limits: readonly Limit[];
}

export interface Cap {
  cap: number;
  /** Null when it is the configured one. */
  limit: Limit | null;
  source: LimitSource | "config";
}

/** An adaptive queue starts here, also after an outage or a restart, since its last measure has lapsed by then. */
export const ADAPTIVE_START = 1;

export function scopeKey({ kind, name }: Scope | ServiceScope): string {
  return kind === "all" ? kind : `${kind} ${name}`;
}

/** From the narrowest to the widest. */
export function scopesOf(job: { name: string; queue: string }): Scope[] {
  return [{ kind: "job", name: job.name }, { kind: "queue", name: job.queue }, EVERYTHING];
}

export function serviceOf(policy: JobPolicy | undefined): ServiceScope | null {
  const name = featureOption<string>(policy, "service");
  return name === null ? null : { kind: "service", name };
}

export function typesOfService(service: string, jobs: LimitRules["jobs"]): string[] {
  return [...jobs].flatMap(([name, policy]) => (serviceOf(policy)?.name === service ? name : []));
}

export function queuePolicyOf(rules: Pick<LimitRules, "queues">, queue: string): QueuePolicy {
  return rules.queues.get(queue) ?? defaultQueuePolicy;
}

/** The limits that are in force. One that a feature has set on a job type counts only while that type has its option. */
export function limitsOn(rules: LimitRules, scope: Scope, now: number): Limit[] {
  const counts = (limit: Limit) =>
    scope.kind !== "job" || isByHand(limit) || featureOption(rules.jobs.get(scope.name), limit.source);
  return rules.limits.filter(
    (limit) =>
      limit.kind === scope.kind &&
      limit.name === scope.name &&
      (limit.until === null || limit.until > now) &&
      counts(limit),
  );
}

export function isByHand({ source }: Limit): boolean {
  return source === "pause" || source === "override";
}

export function configuredCap(rules: LimitRules, { kind, name }: Scope): number | null {
  if (kind === "all") return rules.globalConcurrency;
  return (kind === "queue" ? rules.queues : rules.jobs).get(name)?.concurrency ?? null;
}

export function rateOn(rules: LimitRules, { kind, name }: Scope): Rate | null {
  return kind === "all" ? null : ((kind === "queue" ? rules.queues : rules.jobs).get(name)?.rate ?? null);
}

/** The lowest cap in force on a scope, and where it comes from. Of equal ones, a pause comes first and the config next. */
export function capOn(rules: LimitRules, scope: Scope, now: number): Cap | null {
  const limits = limitsOn(rules, scope, now);
  const from = (source: LimitSource): Cap[] =>
    limits.flatMap((limit) => (limit.source === source && limit.cap !== null ? { cap: limit.cap, limit, source } : []));
  const configured = configuredCap(rules, scope);
  const base: Cap[] = configured === null ? [] : [{ cap: configured, limit: null, source: "config" }];
  const adapts = scope.kind === "queue" && queuePolicyOf(rules, scope.name).adaptive;
  const unmeasured: Cap = { cap: ADAPTIVE_START, limit: null, source: "adaptive" };
  const caps = [
    ...from("pause"),
    ...[...from("override"), ...base].slice(0, 1),
    ...(scope.kind === "job" ? limits.filter((limit) => !isByHand(limit)).flatMap(({ source }) => from(source)) : []),
    ...(adapts ? [from("adaptive")[0] ?? unmeasured] : []),
  ];
  return caps.reduce<Cap | null>((lowest, each) => (lowest && lowest.cap <= each.cap ? lowest : each), null);
}

import { UsageError } from "./errors.js";
import { didYouMean } from "./nearest.js";
import { readFlag, readOptions, readRecord } from "./options.js";
import { listSome } from "./phrases.js";

/** The rules that can be switched, and whether each is on when the config does not say. */
const onByDefault = { stuck: true, slow: false, "worker-lost": true, "queue-full": true, "breaker-open": true };

export type SwitchableRule = keyof typeof onByDefault;

/** `true` and `false` are short for `{ enabled }`. */
export type RuleOverride = boolean | { enabled?: boolean };

export interface RuleOptions {
  /** Default: true, and for `slow` false. */
  enabled?: boolean;
  /** By queue name. */
  queues?: Record<string, RuleOverride>;
  /** By job name. A job's override wins over its queue's. */
  jobs?: Record<string, RuleOverride>;
}

export type RulesOptions = Partial<Record<SwitchableRule, boolean | RuleOptions>>;

interface RuleValues {
  enabled: boolean;
}

/** Plain JSON, since it is published. */
export interface RuleSettings extends RuleValues {
  queues: Record<string, Partial<RuleValues>>;
  jobs: Record<string, Partial<RuleValues>>;
}

export type RulesSettings = Record<SwitchableRule, RuleSettings>;

export function resolveRules(options: unknown): RulesSettings {
  const named = readRecord(options, "alerts.rules");
  if ("batch-incomplete" in named) throw new UsageError('alerts.rules: "batch-incomplete" is always on. Remove it.');
  if ("monitor-down" in named) throw new UsageError('alerts.rules: "monitor-down" is always on. Pause the monitor.');
  if ("missed-run" in named) {
    throw new UsageError('alerts.rules: "missed-run" is always on. Give the schedule more grace, or pause it.');
  }
  if ("dead-letters" in named) {
    throw new UsageError('alerts.rules: "dead-letters" is always on. For an expected dead end, use ctx.dismiss.');
  }
  const names = Object.keys(onByDefault) as SwitchableRule[];
  const given = readOptions(options, "alerts.rules", names);
  return Object.fromEntries(names.map((name) => [name, readRule(given[name], name)])) as RulesSettings;
}

function readRule(value: unknown, name: SwitchableRule): RuleSettings {
  const what = `alerts.rules.${name}`;
  const scopes = name === "queue-full" ? (["queues"] as const) : (["queues", "jobs"] as const);
  const given = readOptions(spelledOut(value, what), what, ["enabled", ...scopes]);
  return {
    enabled: readFlag(given.enabled ?? onByDefault[name], `${what}.enabled`),
    queues: readOverrides(given.queues, `${what}.queues`),
    jobs: readOverrides(given.jobs, `${what}.jobs`),
  };
}

function readOverrides(value: unknown, what: string): RuleSettings["jobs"] {
  const overrides = Object.entries(readRecord(value, what)).map(([name, override]) => {
    const { enabled } = readOptions(spelledOut(override, `${what}.${name}`), `${what}.${name}`, ["enabled"]);
    return [name, enabled === undefined ? {} : { enabled: readFlag(enabled, `${what}.${name}.enabled`) }] as const;
  });
  return Object.fromEntries(overrides);
}

function spelledOut(value: unknown, what: string): unknown {
  if (typeof value === "boolean") return { enabled: value };
  if (value === undefined || typeof value === "object") return value;
  throw new UsageError(`${what} must be true, false or an object of settings, such as { jobs: { report: false } }.`);
}

/** Refuses an override that names no job or queue. A config that lists no jobs may be meant for those of others. */
export function checkRuleNames(
  rules: RulesSettings,
  jobs: ReadonlyMap<string, unknown>,
  queues: ReadonlyMap<string, unknown>,
): void {
  if (jobs.size === 0) return;
  for (const [rule, settings] of Object.entries(rules)) {
    checkNames(settings.jobs, [...jobs.keys()], `alerts.rules.${rule}.jobs`, "job");
    checkNames(settings.queues, [...queues.keys()], `alerts.rules.${rule}.queues`, "queue");
  }
}

function checkNames(overrides: RuleSettings["jobs"], known: readonly string[], what: string, noun: string): void {
  const name = Object.keys(overrides).find((each) => !known.includes(each));
  if (name === undefined) return;
  const hint = didYouMean(name, known) || ` The ${noun}s are: ${listSome(known, 20)}.`;
  throw new UsageError(`${what}: the config has no ${noun} named ${JSON.stringify(name)}.${hint}`);
}

/** The settings that hold for one job. */
export function ruleValuesFor(
  { queues, jobs, ...values }: RuleSettings,
  job: { name: string; queue: string },
): RuleValues {
  const own = (overrides: RuleSettings["jobs"], name: string) =>
    Object.hasOwn(overrides, name) ? overrides[name] : {};
  return { ...values, ...own(queues, job.queue), ...own(jobs, job.name) };
}

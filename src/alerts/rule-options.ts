import { UsageError } from "../base/errors.js";
import { readFlag, readOptions, readRecord, requireKnown } from "../base/options.js";
import {
  type MeasuredRule,
  type Threshold,
  type ThresholdOptions,
  type Thresholds,
  thresholds,
} from "./rule-thresholds.js";

/** The rules that can be switched, and what each can be set for. All but `slow` are on when the config does not say. */
const scopesOf = {
  stuck: ["queues", "jobs"],
  slow: ["queues", "jobs"],
  "worker-lost": ["queues", "jobs"],
  "queue-full": ["queues"],
  "breaker-open": ["queues", "jobs"],
  "no-worker": ["queues", "jobs"],
  "failure-rate": ["queues", "jobs"],
  "backlog-age": ["queues", "jobs"],
  "throughput-drop": ["queues", "jobs"],
  "duration-drift": ["queues", "jobs"],
  "database-pressure": [],
} as const;

/** The others, each with the way out. */
const alwaysOn = {
  "dead-letters": "For an expected dead end, use ctx.dismiss.",
  "batch-incomplete": "Remove it.",
  "stray-error": "Await the work in the handler, or catch its error.",
  "monitor-down": "Pause the monitor.",
  "missed-run": "Give the schedule more grace, or pause it.",
  "database-unreachable": "To bear longer outages, raise workerTimeout.",
};

export type SwitchableRule = keyof typeof scopesOf;

/** `true` and `false` are short for `{ enabled }`. */
type RuleOverride<Own = unknown> = boolean | ({ enabled?: boolean } & Own);

/** One rule in `alerts.rules`. `Own` is the rule's thresholds, if it has any. */
export type RuleOptions<Own = unknown> = Own & {
  /** Default: true, and for `slow` false. */
  enabled?: boolean;
  /** By queue name. */
  queues?: Record<string, RuleOverride<Own>>;
  /** By job name. A job's override wins over its queue's. */
  jobs?: Record<string, RuleOverride<Own>>;
};

export type RulesOptions = {
  [Rule in SwitchableRule]?: boolean | RuleOptions<Rule extends MeasuredRule ? ThresholdOptions[Rule] : unknown>;
};

/** Plain JSON, since it is published. */
export type RuleSettings<Values = { enabled: boolean }> = Values & {
  queues: Record<string, Partial<Values>>;
  jobs: Record<string, Partial<Values>>;
};

export type RuleValues<Rule> = { enabled: boolean } & (Rule extends MeasuredRule ? Thresholds[Rule] : unknown);

export type RulesSettings = { [Rule in SwitchableRule]: RuleSettings<RuleValues<Rule>> };

export function resolveRules(options: unknown): RulesSettings {
  const named = readRecord(options, "alerts.rules");
  for (const [name, wayOut] of Object.entries(alwaysOn)) {
    if (name in named) throw new UsageError(`alerts.rules: "${name}" is always on. ${wayOut}`);
  }
  const names = Object.keys(scopesOf) as SwitchableRule[];
  const given = readOptions(options, "alerts.rules", names);
  return Object.fromEntries(names.map((name) => [name, readRule(given[name], name)])) as RulesSettings;
}

function readRule(value: unknown, name: SwitchableRule): RuleSettings {
  const what = `alerts.rules.${name}`;
  const own: Record<string, Threshold> = name in thresholds ? thresholds[name as MeasuredRule] : {};
  const known = ["enabled", ...Object.keys(own)];
  const readValues = (given: Record<string, unknown>, what: string) =>
    Object.fromEntries(
      known
        .filter((option) => given[option] !== undefined)
        .map((option) => [option, (own[option]?.read ?? readFlag)(given[option], `${what}.${option}`)]),
    );
  const readOverrides = (overrides: unknown, what: string) =>
    Object.fromEntries(
      Object.entries(readRecord(overrides, what)).map(([subject, override]) => {
        const place = `${what}.${subject}`;
        return [subject, readValues(readOptions(spelledOut(override, place), place, known), place)];
      }),
    );

  const given = readOptions(spelledOut(value, what), what, [...known, ...scopesOf[name]]);
  return {
    enabled: name !== "slow",
    ...Object.fromEntries(Object.entries(own).map(([option, { byDefault }]) => [option, byDefault])),
    ...readValues(given, what),
    queues: readOverrides(given.queues, `${what}.queues`),
    jobs: readOverrides(given.jobs, `${what}.jobs`),
  };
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
    const what = `alerts.rules.${rule}`;
    for (const name of Object.keys(settings.jobs)) requireKnown(name, [...jobs.keys()], `${what}.jobs`, "job");
    for (const name of Object.keys(settings.queues)) requireKnown(name, [...queues.keys()], `${what}.queues`, "queue");
  }
}

/** The settings that hold for one job. */
export function ruleValuesFor<Settings extends RuleSettings>(
  { queues, jobs, ...values }: Settings,
  job: { name: string; queue: string },
): Omit<Settings, "queues" | "jobs"> {
  const own = (overrides: RuleSettings["jobs"], name: string) =>
    Object.hasOwn(overrides, name) ? overrides[name] : {};
  return { ...values, ...own(queues, job.queue), ...own(jobs, job.name) };
}

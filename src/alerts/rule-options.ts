import { type Duration, formatDuration, MINUTE, parseDuration } from "../base/duration.js";
import { UsageError } from "../base/errors.js";
import {
  integer,
  orNull,
  type Read,
  type Reader,
  type Readers,
  readAll,
  readFlag,
  readRecord,
} from "../base/options.js";
import { quoteValue } from "../base/text.js";

/** The rules that can be switched, and what each can be set for. All but `slow` are on when the config does not say. */
const scopesOf = {
  stuck: ["queues", "jobs"],
  slow: ["queues", "jobs"],
  "worker-lost": ["queues", "jobs"],
  "queue-full": ["queues"],
  "breaker-open": ["queues", "jobs"],
  "keys-held": ["queues", "jobs"],
  "service-held": ["queues", "jobs"],
  "hidden-failures": ["queues", "jobs"],
  "forgotten-pause": ["queues", "jobs"],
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
  "blocked-key": "Release the key, or give the job ordered: { skipDead: true }.",
  "batch-incomplete": "Remove it.",
  "stray-error": "Await the work in the handler, or catch its error.",
  "monitor-down": "Pause the monitor.",
  "missed-run": "Give the schedule more grace, or pause it.",
  retired: "Silence it for the deploy that removes the schedule or monitor.",
  "task-failing": "Mend the cause that its alert names.",
  "channel-failing": "Mend the channel, or remove it.",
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
type RuleSettings<Values = { enabled: boolean }> = Values & {
  queues: Record<string, Partial<Values>>;
  jobs: Record<string, Partial<Values>>;
};

/** What can be set for each rule over statistics, beside `enabled`. */
export interface ThresholdOptions {
  "no-worker": {
    /** How long due jobs may be without a worker. Default: eight times `workerTimeout`, which is 2 min. */
    after?: Duration;
  };
  "failure-rate": {
    /** The share of attempts in `window` that fail, from 0 to 1. Default 0.2. */
    share?: number;
    /** Fewer failures in `window` are no spike. Default 20. */
    minFailures?: number;
    /** So many failures with no success between them count, however few jobs run. Default 10. */
    inARow?: number;
    /** From 1 to 30 min. Default 5 min. */
    window?: Duration;
  };
  "backlog-age": {
    /** How long a queue must have been falling behind to be reported before `maxWait`. Default 10 min. */
    risingFor?: Duration;
    /** How long a job may go on snoozing. Default 24 h. */
    maxSnooze?: Duration;
  };
  "throughput-drop": {
    /** The share of the earlier pace below which it has dropped, from 0 to 1. Default 0.25. */
    share?: number;
    /** At least so many jobs must wait, and as many be expected in `window`. Default 20. */
    minJobs?: number;
    /** From 1 to 30 min. Default 5 min. */
    window?: Duration;
  };
  "duration-drift": {
    /** How many times its usual value the 95th percentile must reach. Default 2. */
    factor?: number;
    /** And how much longer than usual it must be. Default 1 s. */
    minIncrease?: Duration;
    /** At least so many jobs of the last hour must have been that slow. Default 20. */
    minJobs?: number;
  };
  "database-pressure": {
    /** The share of the allowed connections that is too many, from 0 to 1. Default 0.9. */
    connections?: number;
    /** How long that must last. Default 2 min. */
    after?: Duration;
    /** How long one session may wait for a lock. Default 1 min. */
    lockWait?: Duration;
    /** How long a transaction or replica may keep PostgreSQL from removing rows. Default 6 h. */
    oldSnapshot?: Duration;
    /** Fewer attempts that the database fails in 5 min are no pressure. Default 20. */
    minFailures?: number;
  };
}

export type MeasuredRule = keyof ThresholdOptions;

/** The rules see the last hour, and need half of it to compare with. */
const LONGEST_WINDOW_MS = 30 * MINUTE;

/** Durations are read as milliseconds. */
const thresholds = {
  "no-worker": { after: orNull(parseDuration) },
  "failure-rate": {
    share: between(0.2, 0, 1),
    minFailures: count(20),
    inARow: count(10, 1_000),
    window: byDefault("5m", readWindow),
  },
  "backlog-age": { risingFor: byDefault("10m", readWindow), maxSnooze: byDefault("24h", parseDuration) },
  "throughput-drop": { share: between(0.25, 0, 1), minJobs: count(20), window: byDefault("5m", readWindow) },
  "duration-drift": { factor: between(2, 1, 1_000), minIncrease: byDefault("1s", parseDuration), minJobs: count(20) },
  "database-pressure": {
    connections: between(0.9, 0, 1),
    after: byDefault("2m", parseDuration),
    lockWait: byDefault("1m", parseDuration),
    oldSnapshot: byDefault("6h", parseDuration),
    minFailures: count(20),
  },
} satisfies { [Rule in MeasuredRule]: Readers<ThresholdOptions[Rule]> };

type RuleValues<Rule> = { enabled: boolean } & (Rule extends MeasuredRule ? Read<(typeof thresholds)[Rule]> : unknown);

export type RulesSettings = { [Rule in SwitchableRule]: RuleSettings<RuleValues<Rule>> };

export function resolveRules(options: unknown): RulesSettings {
  const named = readRecord(options, "alerts.rules");
  for (const [name, wayOut] of Object.entries(alwaysOn)) {
    if (name in named) throw new UsageError(`alerts.rules: "${name}" is always on. ${wayOut}`);
  }
  const names = Object.keys(scopesOf) as SwitchableRule[];
  const readers = Object.fromEntries(names.map((name) => [name, ruleReader(name)]));
  return readAll(options, "alerts.rules", readers, ".") as RulesSettings;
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

function ruleReader(name: SwitchableRule): Reader<unknown> {
  const values = {
    enabled: byDefault(name !== "slow", readFlag),
    ...(name in thresholds && thresholds[name as MeasuredRule]),
  };
  const scopes = Object.fromEntries(scopesOf[name].map((scope) => [scope, overridesOf(values)]));
  return (value, what) => ({
    queues: {},
    jobs: {},
    ...readAll(spelledOut(value, what), what, { ...values, ...scopes }, "."),
  });
}

/** An override keeps only what it sets, so that the rule's own values hold for the rest. */
function overridesOf(values: Record<string, Reader<unknown>>): Reader<unknown> {
  const readOverride = (value: unknown, what: string) => {
    const given = readRecord(spelledOut(value, what), what);
    const all = Object.entries(readAll(given, what, values, "."));
    return Object.fromEntries(all.filter(([option]) => given[option] !== undefined));
  };
  return (value, what) =>
    Object.fromEntries(
      Object.entries(readRecord(value, what)).map(([name, each]) => [name, readOverride(each, `${what}.${name}`)]),
    );
}

function spelledOut(value: unknown, what: string): unknown {
  if (typeof value === "boolean") return { enabled: value };
  if (value === undefined || typeof value === "object") return value;
  throw new UsageError(`${what} must be true, false or an object of settings, such as { jobs: { report: false } }.`);
}

/** Unlike `orElse`, it refuses null, which might be meant to switch something off. */
function byDefault<T>(fallback: unknown, reader: Reader<T>): Reader<T> {
  return (value, what) => reader(value === undefined ? fallback : value, what);
}

function count(usual: number, max = 1_000_000_000): Reader<number> {
  return byDefault(usual, integer(1, max));
}

function between(usual: number, above: number, upTo: number): Reader<number> {
  return byDefault(usual, (value, what) => {
    if (typeof value === "number" && value > above && value <= upTo) return value;
    throw new UsageError(
      `${what} must be a number above ${above} and at most ${upTo}, such as ${usual}, but it is ${quoteValue(value)}.`,
    );
  });
}

function readWindow(value: unknown, what: string): number {
  const ms = parseDuration(value, what);
  if (ms >= MINUTE && ms <= LONGEST_WINDOW_MS) return ms;
  throw new UsageError(`${what} must be from 1 min to 30 min, but it is ${formatDuration(ms)}.`);
}

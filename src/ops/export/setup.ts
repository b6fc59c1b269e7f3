import type { AlertSettings } from "../../alerts/options.js";
import type { Rate } from "../../base/token-bucket.js";
import { type JsonValue, toDisplay } from "../../base/values/codec.js";
import type { StoredValue } from "../../base/values/stored-value.js";
import type { JobPolicy } from "../../engine/job/job-policy.js";
import type { QueuePolicy } from "../../engine/job/queue-policy.js";
import type { MonitorPolicy } from "../../features/monitors/options.js";
import type { SchedulePolicy } from "../../features/schedules/options.js";

export interface ScheduleSetup {
  job: string;
  policy: SchedulePolicy;
  /** Masked. Left out when the schedule has none. */
  input?: JsonValue;
  /** What `input` does not hold of the real one. `types` are Dates, BigInts, bytes and undefined. */
  inputLacks?: "secrets" | "types";
}

/** All that a config decides, as plain JSON without secrets. */
export interface Setup {
  jobs: Record<string, JobPolicy>;
  globalConcurrency: number | null;
  queues: Record<string, QueuePolicy>;
  throttles: Record<string, Rate>;
  schedules: Record<string, ScheduleSetup>;
  monitors: Record<string, MonitorPolicy>;
  alerts: Omit<AlertSettings, "environment">;
  hasDeadManUrl: boolean;
  workerTimeoutMs: number;
  checkEveryMs: number;
  retentionMs: Record<string, number | null>;
}

/** A set-up as one process has it. */
export interface Deployment {
  setup: Setup;
  release: string | null;
  /** The jobs that have a handler, by name. */
  handlers: string[];
  /** The variables that jobs declare and that are not set. */
  unsetEnv: string[];
  canSeal: boolean;
}

export interface PublishedDeployment extends Deployment {
  /** `ended`: within the last day. `gone`: before that. */
  process: "live" | "ended" | "gone";
}

export function scheduleSetup(job: string, policy: SchedulePolicy, { text, secrets }: StoredValue): ScheduleSetup {
  const input = toDisplay(text);
  const exact = JSON.stringify(input) === text;
  if (secrets !== null) return { job, policy, input, inputLacks: "secrets" };
  if (input === null && !exact) return { job, policy };
  return { job, policy, input, ...(!exact && { inputLacks: "types" }) };
}

/** What tells one service from another on the same database: the jobs that it can run, or else what it lists. */
export function marksOf({ setup, handlers }: Deployment): string[] {
  if (handlers.length > 0) return handlers.map((name) => `handler ${name}`);
  const jobs = Object.keys(setup.jobs).map((name) => `job ${name}`);
  return jobs.length > 0 ? jobs : ["no jobs"];
}

/** Whether two deployments are versions of one service. */
export function sameService(one: Deployment, other: Deployment): boolean {
  const marks = new Set(marksOf(one));
  return marksOf(other).some((mark) => marks.has(mark));
}

/** One for each service, the winner first: the live one that started last. `published` is newest first. */
export function deploymentsInForce(published: readonly PublishedDeployment[]): Deployment[] {
  const ranked = published.toSorted((a, b) => Number(b.process === "live") - Number(a.process === "live"));
  const inForce: Deployment[] = [];
  for (const candidate of ranked) {
    if (inForce.length > 0 && candidate.process === "gone") continue;
    if (!inForce.some((winner) => sameService(winner, candidate))) inForce.push(candidate);
  }
  return inForce;
}

/** The set-ups of several services as one. Where they differ, the earlier in the list wins. */
export function mergeSetups(deployments: readonly Deployment[]): Setup | null {
  const setups = deployments.map(({ setup }) => setup);
  const [winner] = setups;
  if (!winner) return null;
  const union = <T>(part: (setup: Setup) => Record<string, T>) =>
    Object.fromEntries(setups.toReversed().flatMap((setup) => Object.entries(part(setup))));
  return {
    ...winner,
    jobs: union(({ jobs }) => jobs),
    // A config with no queue and no cap, such as a lone watchdog's, has nothing to say about the global cap.
    globalConcurrency:
      setups.find((setup) => setup.globalConcurrency !== null || Object.keys(setup.queues).length > 0)
        ?.globalConcurrency ?? null,
    queues: union(({ queues }) => queues),
    throttles: union(({ throttles }) => throttles),
    schedules: union(({ schedules }) => schedules),
    monitors: union(({ monitors }) => monitors),
    hasDeadManUrl: setups.some((setup) => setup.hasDeadManUrl),
  };
}

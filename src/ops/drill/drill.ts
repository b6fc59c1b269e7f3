import { once } from "node:events";
import type { RuleName } from "../../admin/inspect/finding.js";
import { DAY } from "../../base/duration.js";
import { BUILT_IN_PREFIX, BUILT_IN_QUEUE } from "../../engine/job/internal-names.js";
import type { Handler } from "../../engine/job/job.js";
import type { JobDefinition } from "../../engine/job/job-definition.js";
import { type JobPolicy, ownJobDefaults } from "../../engine/job/job-policy.js";
import { resolveRetry } from "../../engine/job/retry-policy.js";

export const drillKinds = ["auth", "hang", "crash", "missed"] as const;

/** The fault that a drill stages. */
export type DrillKind = (typeof drillKinds)[number];

/** The rule that each kind of drill must set off. */
export const drillRules = {
  auth: "dead-letters",
  hang: "stuck",
  crash: "worker-lost",
  missed: "missed-run",
} as const satisfies Record<DrillKind, RuleName>;

/** The progress timeout of `hang`, the lease of `crash` and the grace of `missed`. */
export const DRILL_PATIENCE_MS = 1_000;

export type DrillStageName =
  | "enqueued"
  | "picked-up"
  | "failed"
  | "found"
  | "retried"
  | "incident-opened"
  | "announced"
  | "delivered"
  | "resolved"
  | "cleaned-up";

/** News of one stage of a drill. */
export interface DrillStage {
  stage: DrillStageName;
  state: "waiting" | "passed" | "failed";
  /** By the database's clock, in ISO 8601. */
  at: string;
  /** Since the drill began. */
  elapsedMs: number;
  /** What has happened, what it waits for, or the likely cause of its silence. */
  message: string;
  /** With `failed`, what to do about it. */
  fix: string | null;
  /** With `delivered`, which has a stage for each channel. */
  channel: string | null;
  /** With `picked-up` and `retried`. */
  worker: string | null;
}

/** How far a drill's fault got on its way to a person. */
export interface DrillResult {
  kind: DrillKind;
  /** The name of its job, and the subject of its incident. */
  name: string;
  ok: boolean;
  /** Those that have passed or failed, in order. */
  stages: DrillStage[];
  /** The first that failed. */
  failure: DrillStage | null;
  warnings: string[];
  jobId: string | null;
  incidentId: string | null;
}

/** Each drill has a job name of its own, and with it an incident of its own. */
export function drillName(kind: DrillKind, token: string): string {
  return `${BUILT_IN_PREFIX}-${kind}-${token}`;
}

/** The kind of a drill whose job any worker runs. Nobody runs that of `missed`, nor one of a later release. */
function runnableDrill(name: string): Exclude<DrillKind, "missed"> | undefined {
  return (["auth", "hang", "crash"] as const).find((kind) => name.startsWith(drillName(kind, "")));
}

export function drillPolicy(name: string): JobPolicy {
  const progressMs = runnableDrill(name) === "hang" ? DRILL_PATIENCE_MS : 300_000;
  return {
    ...ownJobDefaults,
    name,
    version: 1,
    queue: BUILT_IN_QUEUE,
    priority: 0,
    retry: resolveRetry({ maxAttempts: 5, backoff: [100], jitter: 0 }, "retry"),
    timeouts: { softMs: null, progressMs, hardMs: DAY },
    onStuck: "alert",
    secrets: [],
    feature: "Alert drill",
    owner: null,
    firstAction: "Nothing. This is a drill: no real job is affected, and it cleans up by itself.",
  };
}

const handlers = {
  async auth(_input, ctx) {
    await ctx.step("Prepare", () => {});
    await ctx.step("Sign in", () => {
      // Shaped like an HTTP client's error, so that the real rules have to find it permanent.
      throw Object.assign(new Error("HTTP 401 from a pretend service"), { status: 401 });
    });
  },
  async hang(_input, ctx) {
    await ctx.step("Prepare", () => {});
    await ctx.step("Wait for an answer", async ({ signal }) => {
      if (!signal.aborted) await once(signal, "abort");
      signal.throwIfAborted();
    });
  },
  // Its first attempt is lost with the fake worker that claims it, and a real worker gets only the retry.
  crash() {},
} satisfies Record<string, Handler<unknown>>;

/** The built-in job of a drill. Every worker has them all, and needs to be told only the name. */
export function drillJob(name: string): JobDefinition | undefined {
  const kind = runnableDrill(name);
  return kind && { policy: drillPolicy(name), run: handlers[kind] };
}

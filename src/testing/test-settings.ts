import { randomBytes } from "node:crypto";
import { type Config, resolveConfig } from "../app/config.js";
import { readRecord } from "../base/options.js";
import type { JobDefinition } from "../engine/job/job-definition.js";
import { planWorker, type WorkerPlan } from "../engine/run/worker-options.js";
import type { AllSettings } from "../ops/settings.js";

/** The application's settings without its database, key and dead-man URL, and with every job in this process. */
export function testSettings(config: Config): AllSettings {
  const given = readRecord(config, "Config");
  const settings = resolveConfig(
    {
      ...given,
      jobs: given.jobs ?? [],
      database: "sqlite::memory:",
      deadManUrl: undefined,
      encryptionKeys: [randomBytes(32).toString("base64")],
      logger: given.logger ?? false,
    },
    process.env,
  );
  return { ...settings, jobs: new Map([...settings.jobs].map(([name, job]) => [name, inProcess(job)])) };
}

/** A worker for all the jobs, whose retries have no jitter. With no handler it serves code that only enqueues. */
export function testPlan(settings: AllSettings): WorkerPlan {
  if (![...settings.jobs.values()].some((job) => job.run)) {
    const slots = { own: new Map(), shared: 0 };
    return { queues: [], policies: new Map(), slots, configFile: null, exitWhenBlocked: false };
  }
  const plan = planWorker(undefined, settings);
  for (const [name, policy] of plan.policies) {
    plan.policies.set(name, { ...policy, retry: { ...policy.retry, jitter: 0 } });
  }
  return plan;
}

/** A copy, since the definition is shared with the application and with other tests. */
function inProcess(job: JobDefinition): JobDefinition {
  return {
    ...job,
    policy: { ...job.policy, isolation: null },
    // A test may put in another handler with `implement`.
    get run() {
      return job.run;
    },
    get onDead() {
      return job.onDead;
    },
  };
}

import { alertSettings } from "../../alerts/options.js";
import { readName } from "../../base/options.js";
import { storeValue } from "../../base/values/stored-value.js";
import { isBuiltIn } from "../../engine/job/internal-names.js";
import type { AllSettings } from "../settings.js";
import { type Deployment, scheduleSetup } from "./setup.js";

/** As Render, Railway, Vercel, Heroku, Kamal, Coolify and Dokku set them. */
const commitVariables = [
  "RENDER_GIT_COMMIT",
  "RAILWAY_GIT_COMMIT_SHA",
  "VERCEL_GIT_COMMIT_SHA",
  "HEROKU_BUILD_COMMIT",
  "HEROKU_SLUG_COMMIT",
  "KAMAL_VERSION",
  "SOURCE_COMMIT",
  "GIT_REV",
];

/** What may be shown and stored of a config. Each part is picked by name, so that a new secret cannot slip in. */
export function deploymentOf(settings: AllSettings, env: NodeJS.ProcessEnv): Deployment {
  const { keyring, release, globalConcurrency, workerTimeoutMs, checkEveryMs } = settings;
  const jobs = [...settings.jobs.values()].filter(({ policy }) => !isBuiltIn(policy.name));
  const { environment, ...alerts } = alertSettings(settings.alerts, settings.environment);
  const schedules = [...settings.schedules.values()].map(({ name, job, policy, input }) => {
    const what = `The input of the schedule "${name}"`;
    const stored = storeValue(input, { what, secretPaths: job.policy.secrets, keyring });
    return [name, scheduleSetup(job.policy.name, policy, stored)] as const;
  });
  return {
    setup: {
      jobs: Object.fromEntries(jobs.map(({ policy }) => [policy.name, policy])),
      globalConcurrency,
      queues: Object.fromEntries([...settings.queues].filter(([name]) => !isBuiltIn(name))),
      throttles: Object.fromEntries(settings.throttles),
      schedules: Object.fromEntries(schedules),
      monitors: Object.fromEntries([...(settings.monitors ?? [])].map(([name, { policy }]) => [name, policy])),
      alerts,
      hasDeadManUrl: settings.deadManUrl !== null,
      workerTimeoutMs,
      checkEveryMs,
      retentionMs: settings.retention,
    },
    release,
    handlers: jobs.flatMap(({ policy, run }) => (run ? [policy.name] : [])).sort(),
    unsetEnv: [...new Set(jobs.flatMap(({ policy }) => policy.env))].filter((name) => !env[name]?.trim()).sort(),
    canSeal: keyring.canSeal,
  };
}

/** The name of the code that runs, or null. An empty value is a variable that is not set. */
export function readRelease(given: unknown, env: Readonly<Record<string, string | undefined>>): string | null {
  const variable = ["JOBWARDEN_RELEASE", ...commitVariables].find((name) => env[name]?.trim());
  const [value, what] =
    given !== undefined && given !== "" ? [given, "release"] : [variable && env[variable], variable ?? ""];
  if (value === undefined) return null;
  const name = readName(typeof value === "string" ? value.trim() : value, what);
  return /^[\da-f]{40}$/.test(name) ? name.slice(0, 12) : name;
}

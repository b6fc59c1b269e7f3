import { UsageError } from "../core/errors.js";
import type { JobPolicy } from "../core/job-policy.js";
import { didYouMean } from "../core/nearest.js";
import { readJobPolicies } from "../store/definitions.js";
import type { Database } from "../store/store.js";
import { requireKeyForSecrets, type Settings } from "./config.js";
import { definitionOf, type JobDefinition } from "./define-job.js";

/** The definition of a job that is given as itself, or by its name in the config. */
export function configuredJob(job: unknown, settings: Settings): JobDefinition {
  const definition = typeof job === "string" ? settings.jobs.get(job) : definitionOf(job, "The job to enqueue");
  if (!definition) throw unknownJob(String(job), [...settings.jobs.keys()]);
  requireKeyForSecrets(definition, settings);
  return definition;
}

/** For a process with no jobs in its config: a job that a worker has published, if its input needs no checking. */
export async function publishedJob(name: string, db: Database, settings: Settings): Promise<JobDefinition> {
  return jobAmong(await db.read(readJobPolicies), name, settings);
}

export function jobAmong(policies: ReadonlyMap<string, JobPolicy>, name: string, settings: Settings): JobDefinition {
  const policy = policies.get(name);
  if (!policy) throw unknownJob(name, [...policies.keys()]);
  if (policy.inputNeedsCode) {
    throw new UsageError(
      `Enqueueing "${name}" needs its definition, to check the input. Use the config that lists the job.`,
    );
  }
  requireKeyForSecrets({ policy }, settings);
  return { policy };
}

function unknownJob(name: string, known: readonly string[]): UsageError {
  const listed =
    known.length > 0 ? ` The jobs are: ${known.slice(0, 20).join(", ")}.` : " List it under `jobs` in the config.";
  return new UsageError(
    `There is no job named ${JSON.stringify(name.slice(0, 128))}.${didYouMean(name, known) || listed}`,
  );
}

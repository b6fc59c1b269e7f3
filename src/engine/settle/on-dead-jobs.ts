import type { JobDefinition } from "../job/define-job.js";
import type { Handler } from "../job/job.js";
import { ON_DEAD_SUFFIX, onDeadPolicy, ownerOfOnDead } from "./on-dead.js";

type Jobs = ReadonlyMap<string, JobDefinition>;

/** The job type that runs a job's `onDead`. It is made on use, since `implement` may come after `createWarden`. */
function onDeadJob({ policy, schema, onDead }: JobDefinition): JobDefinition | undefined {
  if (!onDead) return undefined;
  const formerly = policy.formerly?.map((name) => name + ON_DEAD_SUFFIX);
  return {
    policy: { ...onDeadPolicy(policy), ...(formerly && { formerly }) },
    schema,
    run: onDead as Handler<unknown>,
  };
}

export function withOnDeadJobs(jobs: Iterable<JobDefinition>): JobDefinition[] {
  return [...jobs].flatMap((job) => [job, onDeadJob(job) ?? []].flat());
}

/** The definition for a stored job's name: a job of the config, or the `onDead` of one. */
export function definitionNamed(jobs: Jobs, name: string): JobDefinition | undefined {
  const configured = jobs.get(name);
  if (configured) return configured;
  const owner = jobs.get(ownerOfOnDead(name) ?? name);
  return owner && onDeadJob(owner);
}

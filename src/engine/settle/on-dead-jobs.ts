import type { Handler } from "../job/job.js";
import type { JobDefinition } from "../job/job-definition.js";
import { type JobPolicy, ownJobDefaults } from "../job/job-policy.js";
import { resolveRetry } from "../job/retry-policy.js";
import { ON_DEAD_QUEUE, ON_DEAD_SUFFIX, ownerOfOnDead } from "./on-dead.js";

type Jobs = ReadonlyMap<string, JobDefinition>;

/** The job type that runs a job's `onDead`. It is made on use, since `implement` may come after `createWarden`. */
function onDeadJob({ policy, schema, onDead }: JobDefinition): JobDefinition | undefined {
  return onDead && { policy: onDeadPolicy(policy), schema, run: onDead as Handler<unknown> };
}

function onDeadPolicy({ formerly, hasRefs, ...policy }: JobPolicy): JobPolicy {
  const { name, version, priority, secrets, feature, owner } = policy;
  return {
    // The defaults lack the options that features bring, which are all off here.
    ...Object.fromEntries(Object.keys(policy).map((option) => [option, null])),
    ...ownJobDefaults,
    name: name + ON_DEAD_SUFFIX,
    ...(formerly && { formerly: formerly.map((former) => former + ON_DEAD_SUFFIX) }),
    version,
    queue: ON_DEAD_QUEUE,
    priority,
    // More patient than the default: the outage that killed the job may be the application's own database.
    retry: resolveRetry({ maxAttempts: 10 }, "retry"),
    onStuck: "retry",
    secrets,
    feature,
    owner,
    firstAction: `The onDead of "${name}" has not finished, so the application may not know of the failure. Mend the cause and requeue it.`,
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

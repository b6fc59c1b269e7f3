import type { StandardSchemaV1 } from "@standard-schema/spec";
import { UsageError } from "../../base/errors.js";
import { callback, checkFunction, readOptions } from "../../base/options.js";
import type { GivenRefs } from "../enqueue/options.js";
import { requireRoomForSuffix } from "../settle/on-dead.js";
import type { Handler, Job, OnDead } from "./job.js";
import type { Classify } from "./job-error.js";
import type { JobPolicy } from "./job-policy.js";

/** A job type as the engine sees it: its policy and its code. `app/define-job.ts` makes one from a user's options. */
export interface JobDefinition {
  readonly policy: JobPolicy;
  readonly schema?: StandardSchemaV1;
  readonly classify?: Classify;
  readonly refs?: (input: unknown) => GivenRefs;
  readonly groupKey?: (input: unknown) => unknown;
  readonly debounceKey?: (input: unknown) => unknown;
  /** With `collect` this is `runMany`, which gets a list and a `RunManyContext`. */
  run?: Handler<unknown>;
  onDead?: OnDead<unknown>;
}

// A registered symbol, because a config file can load a second copy of this package.
const DEFINITION = Symbol.for("jobwarden.job");

/** The object that users hold. It hides the definition, which `definitionOf` gets back. */
export function jobFrom<Given, Input>(definition: JobDefinition, what: string): Job<Given, Input> {
  const { name, formerly = [] } = definition.policy;
  const attachOnDead = (onDead: OnDead<unknown> | undefined) => {
    if (!onDead) return;
    for (const each of [name, ...formerly]) requireRoomForSuffix(each, what);
    definition.onDead = onDead;
  };
  attachOnDead(definition.onDead);
  const job: Job<Given, Input> = {
    name,
    implement(handler, hooks) {
      checkFunction(handler, `${what}: the argument of implement`);
      const { onDead } = readOptions(hooks, `${what}: implement`, ["onDead"]);
      attachOnDead(callback<OnDead<unknown>>()(onDead, `${what}: onDead`));
      definition.run = handler as Handler<unknown>;
      return job as never;
    },
  };
  return Object.defineProperty(job, DEFINITION, { value: definition });
}

export function definitionOf(job: unknown, what: string): JobDefinition {
  const definition = (job as { [DEFINITION]?: JobDefinition } | null | undefined)?.[DEFINITION];
  if (!definition) throw new UsageError(`${what} must be a job made by defineJob. Check how it is imported.`);
  return definition;
}

/** Two job types cannot both have the jobs of one name. */
export function checkFormerNames(jobs: ReadonlyMap<string, JobDefinition>): void {
  const owners = new Map([...jobs.keys()].map((name) => [name, name]));
  for (const { policy } of jobs.values()) {
    for (const former of policy.formerly ?? []) {
      const other = owners.get(former);
      if (other !== undefined) {
        throw new UsageError(
          `Job "${policy.name}": formerly holds "${former}", which is also a name of the job "${other}". Remove one of them.`,
        );
      }
      owners.set(former, policy.name);
    }
  }
}

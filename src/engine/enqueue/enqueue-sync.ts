import type { Settings } from "../../app/config.js";
import type { JobIntake } from "../../db/store.js";
import type { JobDefinition } from "../job/define-job.js";
import { readWorkersPolicies } from "../job/definitions.js";
import { configuredJob, jobAmong, withPublished } from "../job/find-job.js";
import { type Enqueued, withTrace } from "../job/new-job.js";
import { Refused } from "./backpressure/admission.js";
import { configuredIntake, limitJobs, readIntakes } from "./backpressure/queue-intake.js";
import { insertFor } from "./inserts.js";
import { prepareJobSync } from "./prepare-job.js";
import { addJobs } from "./queries.js";

/** Whatever the config does not say is read through the caller's transaction too: our own connection is asynchronous. */
export function enqueueSync(
  store: JobIntake,
  settings: Settings,
  job: unknown,
  input: unknown,
  options?: { tx?: unknown },
): Enqueued {
  const run = store.joinSync(options?.tx);
  function find(): JobDefinition {
    if (typeof job === "string" && settings.jobs.size === 0) return jobAmong(run(readWorkersPolicies()), job, settings);
    const own = configuredJob(job, settings);
    return own.run ? own : withPublished(own, run(readWorkersPolicies()).get(own.policy.name) ?? null, settings);
  }

  const definition = find();
  const prepared = prepareJobSync(definition, input, options, settings.keyring);
  const { queue } = prepared;
  const intake = configuredIntake(settings, queue) ?? run(readIntakes()).get(queue) ?? null;

  function send(trace?: string): Enqueued[] {
    try {
      return run(addJobs("sqlite", limitJobs([withTrace(prepared, trace)], intake), insertFor("sqlite")));
    } catch (error) {
      if (!(error instanceof Refused)) throw error;
      // Our own connection writes this once the caller's transaction has ended, whichever way.
      void store.noteRefusal({ queue, fate: "refused", cause: error.refusal.cause, jobs: error.refusal.jobs });
      throw error.toError(0);
    }
  }

  return (settings.tracing ? settings.tracing.sendSync(prepared, send) : send())[0] as Enqueued;
}

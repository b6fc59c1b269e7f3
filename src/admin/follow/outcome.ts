import { JobwardenError } from "../../base/errors.js";
import { command } from "../../base/phrases.js";
import { type Keyring, MissingKeyError } from "../../base/secrets/seal.js";
import { loadResult, showResult } from "../../base/values/stored-result.js";
import type { JobView } from "../../engine/job/job-view.js";
import { JobFailedError } from "./errors.js";
import type { FollowedJob } from "./queries.js";

/** What the handler of an ended job returned. It throws if there is no such thing, or only something like it. */
export function resultOf({ view, result }: FollowedJob, keyring: Keyring): unknown {
  const { id, name, state } = view;
  if (state === "dead" || state === "dismissed" || state === "cancelled") throw failureOf(view, state);
  if (result === null) return undefined;
  const succeeded = `Job ${id} (${name}) has succeeded, but`;
  const loss = showResult(result).note;
  if (loss !== null) {
    throw new JobwardenError(`${succeeded} what it returned cannot be given back. ${loss} getJob shows that.`, {
      code: "result-lost",
    });
  }
  try {
    return loadResult(result, keyring).value;
  } catch (cause) {
    if (!(cause instanceof MissingKeyError)) throw cause;
    throw new JobwardenError(
      `${succeeded} its result holds secrets that no key of this process opens. Give it the worker's JOBWARDEN_KEY.`,
      { cause, code: "missing-key" },
    );
  }
}

function failureOf({ id, name, attempts, note }: JobView, state: JobFailedError["state"]): JobFailedError {
  const error = attempts.at(-1)?.error ?? null;
  const reason = state === "dead" ? (error?.message ?? note) : note;
  const end = `${state === "dead" ? "is a dead letter" : `was ${state}`}${reason ? `: ${reason.replace(/\.$/, "")}` : ""}`;
  return new JobFailedError(`Job ${id} (${name}) ${end}. See ${command("why", id)}.`, { jobId: id, state, error });
}

/** Differs when a follower should get the job again. A sign of life alone does not count. */
export function newsIn({ state, progress, waitingFor, attempts }: JobView): string {
  return JSON.stringify([state, { ...progress, at: null }, waitingFor, attempts.at(-1)?.startedAt]);
}

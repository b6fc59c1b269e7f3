import { readInputs } from "../../client/client.js";
import { configuredJob } from "../../client/find-job.js";
import { prepareJobs } from "../../client/prepare-job.js";
import { encode } from "../../core/codec.js";
import { UsageError } from "../../core/errors.js";
import type { Enqueued, NewJob } from "../../core/new-job.js";
import { parseRefs } from "../../store/refs.js";
import { derivedKey, type Scope } from "./scope.js";

/**
 * A follow-up is known by what it holds, not by its turn. A retry that skips steps or resumes from a checkpoint asks in
 * another order, and counting calls would then drop jobs without a trace.
 */
export class FollowUps {
  readonly #scope: Scope;
  readonly #timesAsked = new Map<string, number>();

  constructor(scope: Scope) {
    this.#scope = scope;
  }

  readonly enqueueMany = async (job: unknown, inputs: unknown, options?: object): Promise<Enqueued[]> => {
    const { settings, task, link } = this.#scope;
    if (options && "tx" in options) throw new UsageError("ctx.enqueue takes no tx. Use warden.enqueue for that.");
    const given = [...readInputs(inputs)];
    const inherited = task.refs === null ? null : parseRefs(task.refs);
    const jobs = await prepareJobs(configuredJob(job, settings), given, options, settings.keyring, inherited);
    return link.enqueue(jobs.map((each, index) => ({ job: each, fingerprint: this.#fingerprint(each, given[index]) })));
  };

  #fingerprint({ name, key, refs, input }: NewJob, given: unknown): string {
    const { task, steps } = this.#scope;
    const text = input.secrets === null ? input.text : encode(given, "The input");
    const content = derivedKey(task.uuid, steps?.caller() ?? "", name, JSON.stringify([key, refs]), text);
    const times = (this.#timesAsked.get(content) ?? 0) + 1;
    this.#timesAsked.set(content, times);
    return `${content} ${times}`;
  }
}

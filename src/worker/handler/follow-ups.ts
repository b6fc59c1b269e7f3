import { readInputs } from "../../client/client.js";
import { configuredJob } from "../../client/find-job.js";
import { prepareJobs } from "../../client/prepare-job.js";
import { limitJobs } from "../../client/queue-intake.js";
import { encode } from "../../core/codec.js";
import { UsageError } from "../../core/errors.js";
import { type Enqueued, type NewJob, withTrace } from "../../core/new-job.js";
import { parseRefs } from "../../store/refs.js";
import { derivedKey, intakeOf, type Scope } from "./scope.js";

/**
 * A follow-up is known by what it holds, not by its turn. A retry that skips steps or resumes from a checkpoint asks in
 * another order, and counting calls would then drop jobs without a trace.
 */
export class FollowUps {
  readonly #scope: Scope;
  readonly #timesAsked = new Map<string, number>();
  readonly #taken = new Set<string>();

  constructor(scope: Scope) {
    this.#scope = scope;
  }

  readonly enqueueMany = async (job: unknown, inputs: unknown, options?: object): Promise<Enqueued[]> => {
    const { settings, task, link, vault } = this.#scope;
    if (options && "tx" in options) throw new UsageError("ctx.enqueue takes no tx. Use warden.enqueue for that.");
    const given = [...readInputs(inputs)];
    const inherited = task.refs === null ? null : parseRefs(task.refs);
    const definition = configuredJob(job, settings);
    const prepared = await prepareJobs(definition, given, options, settings.keyring, inherited);
    const jobs = limitJobs(prepared, await intakeOf(this.#scope, definition.policy.queue));
    const contents = jobs.map((each, index) => this.#content(each, given[index]));
    const fingerprints = contents.map((content) => this.#take(content));
    const send = (trace?: string) =>
      link.enqueue(
        jobs.map((each, index) => ({ job: withTrace(each, trace), fingerprint: fingerprints[index] as string })),
      );
    try {
      return await (settings.tracing?.send(definition.policy, send, vault.secretValues) ?? send());
    } catch (error) {
      // A handler may ask again after a refusal, and its retry, which is not refused, must arrive at the same fingerprints.
      for (const fingerprint of fingerprints) this.#taken.delete(fingerprint);
      for (const content of contents) this.#timesAsked.delete(content);
      throw error;
    }
  };

  #content({ name, key, refs, input }: NewJob, given: unknown): string {
    const { task, steps } = this.#scope;
    const text = input.secrets === null ? input.text : encode(given, "The input");
    return derivedKey(task.uuid, steps?.caller() ?? "", name, JSON.stringify([key, refs]), text);
  }

  #take(content: string): string {
    let times = (this.#timesAsked.get(content) ?? 0) + 1;
    while (this.#taken.has(`${content} ${times}`)) times++;
    this.#timesAsked.set(content, times);
    this.#taken.add(`${content} ${times}`);
    return `${content} ${times}`;
  }
}

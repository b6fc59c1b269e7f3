import { UsageError } from "../../../base/errors.js";
import type { Meta } from "../../job/meta.js";
import type { RunManyContext } from "../../job/run-many.js";
import { Context } from "../context.js";
import type { Assignment } from "../link.js";
import type { RunningHandler } from "../running-handler.js";

const REGROUPED = "A retry puts its jobs into other calls, so nothing that is kept for one call would be found again.";
const OF_ONE_JOB = "It belongs to one job, and a call has many.";

function refusal(name: string, reason: string): () => never {
  return () => {
    throw new UsageError(`ctx.${name} does not work in runMany. ${reason}`);
  };
}

const durable = (name: string) => refusal(name, `${REGROUPED} Use run for that work, or ctx.idempotencyKeys.`);
const followUp = (name: string) => refusal(name, `${OF_ONE_JOB} Use warden.${name}.`);

const refused = {
  step: durable("step"),
  transaction: durable("transaction"),
  sleep: durable("sleep"),
  waitFor: durable("waitFor"),
  call: durable("call"),
  callMany: durable("callMany"),
  progress: refusal("progress", `${REGROUPED} Use ctx.heartbeat.`),
  enqueue: followUp("enqueue"),
  enqueueMany: followUp("enqueueMany"),
  enqueueBatch: followUp("enqueueBatch"),
  emit: followUp("emit"),
};

/** Without types these would read as undefined, and a service would be sent that as its key. */
const refusedFields = {
  id: { get: refusal("id", `${OF_ONE_JOB} Use ctx.ids.`) },
  attempt: { get: refusal("attempt", `${OF_ONE_JOB} Use ctx.attempts.`) },
  idempotencyKey: { get: refusal("idempotencyKey", `${OF_ONE_JOB} Use ctx.idempotencyKeys.`) },
  checkpoint: { get: durable("checkpoint") },
};

export function runManyContext(
  handler: RunningHandler,
  tasks: readonly Assignment[],
  metas: readonly Meta[],
): RunManyContext {
  const { meta, signal, log, now, heartbeat, throttle, dismiss, snooze } = new Context(handler);
  const keys = tasks.map(({ uuid }) => uuid);
  const ctx = {
    ...refused,
    ...{ meta, metas, signal, log, now, heartbeat, throttle, dismiss, snooze },
    ids: tasks.map(({ id }) => id),
    attempts: tasks.map(({ number }) => number),
    idempotencyKeys: keys,
  };
  const idempotencyKeys = {
    // Only reading them vouches for a repeat, and logging the context must not.
    enumerable: false,
    get() {
      handler.noteKeyRead();
      return keys;
    },
  };
  return Object.defineProperties(ctx, { ...refusedFields, idempotencyKeys });
}

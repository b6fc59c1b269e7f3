import { setTimeout as sleep } from "node:timers/promises";
import type { ClientBase } from "pg";
import { UsageError } from "../../../base/errors.js";
import type { StoredValue } from "../../../base/values/stored-value.js";
import type { HandlerTransaction } from "../../../db/store.js";
import { classifyError } from "../../job/classify/classify-error.js";
import type { StepContext } from "../../job/job.js";
import { transactionLabel } from "../../recover/running.js";
import type { Scope } from "../scope.js";
import { type StepRecord, stepEntry } from "./journal.js";
import { hasFinished, writeJournal } from "./queries.js";

interface TransactionStep<Result> {
  record(): StepRecord;
  context: StepContext;
  startedBefore: boolean;
  body(client: ClientBase): Promise<Result>;
}

/** Commits a handler's writes together with the step's record, or neither. */
export async function commitStep<Result extends { value: StoredValue | null }>(
  scope: Scope,
  given: TransactionStep<Result>,
): Promise<Result> {
  const { transactions, task } = scope;
  const { context, startedBefore, body } = given;
  const step = given.record();
  const named = { label: transactionLabel(task.id, context.idempotencyKey), signal: context.signal };
  let recorded: { result: Result } | undefined;
  try {
    return await transactions.transact({
      ...named,
      evictEarlier: startedBefore,
      body,
      *record(result) {
        // Such a step would run again, so its writes could be neither kept nor dropped without a surprise.
        if (result.value === null) {
          throw new UsageError(
            `Step "${step.name}" returned ctx.snooze or ctx.dismiss, so its writes were rolled back. ` +
              "Return a plain value, and decide after ctx.transaction.",
          );
        }
        // An attempt that has timed out can still hold its job, to keep its place under a cap.
        context.signal.throwIfAborted();
        const entries = [stepEntry(given.record(), result.value)];
        const [held] = yield* writeJournal([{ fence: task, ageMs: 0, position: null, entries }]);
        if (!held) {
          throw new DOMException("The job was cancelled or taken over, so its writes were rolled back.", "AbortError");
        }
        recorded = { result };
      },
    });
  } catch (error) {
    // The reply to a commit can be lost, and a handler that sees an error takes its writes for undone.
    if (recorded && (await wasCommitted(scope, step.name, named))) return recorded.result;
    throw error;
  }
}

async function wasCommitted(
  { transactions, task }: Scope,
  step: string,
  named: Pick<HandlerTransaction<void>, "label" | "signal">,
): Promise<boolean> {
  let committed = false;
  for (let pauseMs = 50; ; pauseMs = Math.min(2 * pauseMs, 2_000)) {
    named.signal.throwIfAborted();
    try {
      await transactions.transact({
        ...named,
        evictEarlier: true,
        body: async () => {},
        *record() {
          committed = yield* hasFinished(task, step);
        },
      });
      return committed;
    } catch (error) {
      if (classifyError(error, 0).kind !== "transient") throw error;
    }
    await sleep(pauseMs, undefined, { ref: false });
  }
}

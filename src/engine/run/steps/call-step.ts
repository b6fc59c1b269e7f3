import { types } from "node:util";
import type { ClientBase } from "pg";
import { formatDuration } from "../../../base/duration.js";
import { UsageError } from "../../../base/errors.js";
import { backoffMs, retrying } from "../../../base/retrying.js";
import type { StoredValue } from "../../../base/values/stored-value.js";
import { type HandlerTransaction, TransactionEndedError } from "../../../db/store.js";
import { detailsOf } from "../../job/assert-ok.js";
import { classifyError } from "../../job/classify/classify-error.js";
import type { StepContext } from "../../job/job.js";
import { transactionLabel } from "../../recover/running.js";
import { nextTurn, runAs } from "../origin.js";
import { throwIfFailure } from "../returned.js";
import { derivedKey, type RunningHandler } from "../running-handler.js";
import { stepEntry } from "./journal.js";
import { writeEntries } from "./journal-writes.js";
import { hasFinished } from "./queries.js";
import { recordOf, type Step } from "./step.js";

/** A transaction's function gets its client first. */
export type StepCode = (...given: [StepContext] | [ClientBase, StepContext]) => unknown;

interface StepEnd {
  result: unknown;
  /** What goes on record. */
  value: StoredValue | null;
}

interface StepCallbacks {
  startedBefore: boolean;
  keep(result: unknown): StoredValue | null;
  /** `called` is false if its code never began. */
  failed(thrown: unknown, timedOut: boolean, called: boolean): Promise<void>;
}

/** Calls a step's code under its timeout. It fails however the code hands a failure over. */
export async function callStep(
  handler: RunningHandler,
  step: Step,
  code: StepCode,
  callbacks: StepCallbacks,
): Promise<StepEnd> {
  const { stop, link, clock, task, settings } = handler;
  const { name, timeoutMs } = step;
  const timeout = timeoutMs === null ? null : new AbortController();
  const timedSignal = timeout && AbortSignal.any([stop.signal, timeout.signal]);
  const context: StepContext = {
    get signal() {
      return timedSignal ?? stop.signal;
    },
    get idempotencyKey() {
      handler.noteKeyRead(name);
      return step.onceKey === null
        ? derivedKey(task.uuid, step.given)
        : derivedKey("once", settings.environment, step.onceKey);
    },
  };

  async function finish(returned: unknown): Promise<StepEnd> {
    const result = await returned;
    throwIfFailure(result, `Step "${name}"`);
    await nextTurn();
    // Keeping the result reads all of it, which is what finds a placeholder inside.
    const value = step.spoiled ? null : callbacks.keep(result);
    if (step.spoiled) throw step.spoiled.thrown;
    return { result, value };
  }

  async function run(): Promise<StepEnd> {
    if (step.kind === "step") return finish(code(context));
    const body = (client: ClientBase) => finish(code(client, context));
    return commitStep(handler, step, context, callbacks.startedBefore, body);
  }

  let cancelTimer: (() => void) | undefined;
  const callOffGuard = timeoutMs === null ? undefined : link.guardStep?.(name, timeoutMs);
  let called = false;
  try {
    stop.throwIfStopped();
    called = true;
    const end = await new Promise<StepEnd>((resolve, reject) => {
      let running: Promise<StepEnd> | undefined;
      if (timeoutMs !== null) {
        cancelTimer = clock.after(timeoutMs, () => {
          const message = `Step "${name}" ran past its timeout of ${formatDuration(timeoutMs)}.`;
          const error = new DOMException(message, "TimeoutError");
          reject(error);
          timeout?.abort(error);
          if (running) link.leftRunning?.(running);
        });
      }
      running = runAs({ attempt: handler, step: name }, run);
      running.then(resolve, reject);
    }).finally(() => {
      cancelTimer?.();
      callOffGuard?.();
    });
    // Code that watches its signal returns early, with its work half done.
    stop.throwIfStopped();
    return end;
  } catch (thrown) {
    if (!called) callOffGuard?.();
    await detailsOf(thrown);
    await callbacks.failed(thrown, timeout?.signal.aborted === true, called);
    throw thrown;
  }
}

/** Commits a handler's writes together with the step's record, or neither. */
async function commitStep(
  handler: RunningHandler,
  step: Step,
  context: StepContext,
  startedBefore: boolean,
  body: (client: ClientBase) => Promise<StepEnd>,
): Promise<StepEnd> {
  const { transactions, task } = handler;
  const named = { label: transactionLabel(task.id, context.idempotencyKey), signal: context.signal };
  let recorded: StepEnd | undefined;
  try {
    return await transactions.transact({
      ...named,
      evictEarlier: startedBefore,
      body,
      *record(result, dialect) {
        // Such a step would run again, so its writes could be neither kept nor dropped without a surprise.
        if (result.value === null) {
          throw new UsageError(
            `Step "${step.name}" returned ctx.snooze or ctx.dismiss, so its writes were rolled back. ` +
              "Return a plain value, and decide after ctx.transaction.",
          );
        }
        // An attempt that has timed out can still hold its job, to keep its place under a cap.
        context.signal.throwIfAborted();
        if (!(yield* writeEntries(dialect, task, [stepEntry(recordOf(step), result.value)]))) {
          throw new DOMException("The job was cancelled or taken over, so its writes were rolled back.", "AbortError");
        }
        recorded = result;
      },
    });
  } catch (error) {
    // A retry could double its writes, and so could a handler that takes them for undone.
    if (types.isNativeError(error) && error instanceof TransactionEndedError) {
      handler.fail({ thrown: error, next: "review" });
    }
    // The reply to a commit can be lost, and a handler that sees an error takes its writes for undone.
    if (recorded && (await wasCommitted(handler, step.name, named))) return recorded;
    throw error;
  }
}

async function wasCommitted(
  { transactions, task }: RunningHandler,
  step: string,
  named: Pick<HandlerTransaction<void>, "label" | "signal">,
): Promise<boolean> {
  let committed = false;
  function* record() {
    committed = yield* hasFinished(task, step);
  }
  await retrying(
    () => {
      named.signal.throwIfAborted();
      return transactions.transact({ ...named, evictEarlier: true, body: async () => {}, record });
    },
    (error, failures) => {
      const mayPass = error !== named.signal.reason && classifyError(error, 0).kind === "transient";
      return mayPass ? backoffMs(failures, 50, 2_000) : null;
    },
    { ref: false },
  );
  return committed;
}

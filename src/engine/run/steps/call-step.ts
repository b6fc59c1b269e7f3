import type { ClientBase } from "pg";
import { formatDuration } from "../../../base/duration.js";
import type { StoredValue } from "../../../base/values/stored-value.js";
import type { StepContext } from "../../job/job.js";
import { detailsOf } from "../../job/response-body.js";
import { nextTurn, runAs } from "../origin.js";
import { throwIfFailure } from "../returned.js";
import { derivedKey, type Scope } from "../scope.js";
import { recordOf, type Step } from "./step.js";
import { commitStep } from "./transaction-step.js";

/** A transaction's function gets its client first. */
export type StepCode = (...given: [StepContext] | [ClientBase, StepContext]) => unknown;

interface StepEnd {
  result: unknown;
  /** What goes on record. */
  value: StoredValue | null;
}

interface Hooks {
  startedBefore: boolean;
  keep(result: unknown): StoredValue | null;
  /** `called` is false if its code never began. */
  failed(thrown: unknown, timedOut: boolean, called: boolean): Promise<void>;
}

/** Calls a step's code under its timeout. It fails however the code hands a failure over. */
export async function callStep(scope: Scope, step: Step, code: StepCode, hooks: Hooks): Promise<StepEnd> {
  const { stop, link, clock } = scope;
  const { name, timeoutMs } = step;
  const timeout = new AbortController();
  const context = contextOf(
    scope,
    step,
    timeoutMs === null ? stop.signal : AbortSignal.any([stop.signal, timeout.signal]),
  );

  async function finish(returned: unknown): Promise<StepEnd> {
    const result = await returned;
    throwIfFailure(result, `Step "${name}"`);
    await nextTurn();
    // Keeping the result reads all of it, which is what finds a placeholder inside.
    const value = step.spoiled ? null : hooks.keep(result);
    if (step.spoiled) throw step.spoiled.thrown;
    return { result, value };
  }

  async function run(): Promise<StepEnd> {
    if (step.kind === "step") return finish(code(context));
    const body = (client: ClientBase) => finish(code(client, context));
    return commitStep(scope, { record: () => recordOf(step), context, startedBefore: hooks.startedBefore, body });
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
          timeout.abort(error);
          if (running) link.leftRunning?.(running);
        });
      }
      running = runAs({ attempt: scope, step: name }, run);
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
    await hooks.failed(thrown, timeout.signal.aborted, called);
    throw thrown;
  }
}

function contextOf(scope: Scope, step: Step, signal: AbortSignal): StepContext {
  return {
    signal,
    get idempotencyKey() {
      const { task, settings } = scope;
      scope.noteKeyRead(step.name);
      return step.onceKey === null
        ? derivedKey(task.uuid, step.given)
        : derivedKey("once", settings.environment, step.onceKey);
    },
  };
}

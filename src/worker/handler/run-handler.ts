import { types } from "node:util";
import type { Settings } from "../../client/config.js";
import type { JobDefinition } from "../../client/define-job.js";
import { definitionNamed } from "../../client/on-dead.js";
import { parseInput } from "../../client/prepare-job.js";
import { describeFailure } from "../../core/failure.js";
import { PermanentError } from "../../core/handler-errors.js";
import { abortGraceMs } from "../../core/overdue.js";
import { MissingKeyError } from "../../core/seal.js";
import { loadValue, storeResult } from "../../core/stored-value.js";
import type { HandlerTransactions } from "../../store/store.js";
import { type Clock, systemClock } from "../clock.js";
import { drillJob } from "../drill-jobs.js";
import { Context } from "./context.js";
import { rememberSecrets } from "./recent-secrets.js";
import type { Scope } from "./scope.js";
import type { HandlerEnd, Stop, Task, WorkerLink } from "./task.js";
import { ReturnedVerdict } from "./verdict.js";

export interface HandlerHost {
  settings: Settings;
  transactions: HandlerTransactions;
  clock?: Clock;
}

/** Runs one attempt's handler in this process and says how it ended. It never rejects. */
export function runHandler(host: HandlerHost, task: Task, link: WorkerLink, stop: Stop): Promise<HandlerEnd> {
  const { tracing } = host.settings;
  if (!tracing || task.trace === undefined) return run(host, task, link, stop);
  return tracing.resume(task.trace, run.bind(null, host, task, link, stop));
}

async function run(host: HandlerHost, task: Task, link: WorkerLink, stop: Stop): Promise<HandlerEnd> {
  const { settings, transactions, clock = systemClock } = host;
  const job = definitionNamed(settings.jobs, task.name) ?? drillJob(task.name);
  const vault = { keyring: settings.keyring, secretPaths: job?.policy.secrets ?? [], secretValues: [] as string[] };
  const scope: Scope = {
    settings,
    transactions,
    clock,
    task,
    link,
    stop,
    vault,
    steps: undefined,
    calls: undefined,
    verdict: undefined,
  };
  const close = () => scope.calls?.close(abortGraceMs(settings.workerTimeoutMs), stop, clock);
  try {
    if (!job?.run) throw new PermanentError(`The config has no handler for "${task.name}".`, { class: "bug" });
    const { value, secretValues } = loadValue(task.input, settings.keyring);
    vault.secretValues = secretValues;
    rememberSecrets(secretValues);
    const pending = parseInput(job, value, () => secretValues);
    const input = pending instanceof Promise ? await pending : pending;
    let returned: unknown;
    try {
      returned = await job.run(input.value, new Context(scope));
    } catch (thrown) {
      if (!scope.steps?.isHalt(thrown)) throw thrown;
    }
    if (scope.calls) await close();
    // Catching the error of an atMostOnce step does not make its effect known.
    scope.steps?.throwIfInDoubt();
    // A handler that calls ctx.snooze and forgets to return it has not succeeded.
    const verdict = ReturnedVerdict.reportOf(returned) ?? scope.verdict;
    if (verdict?.outcome !== "snoozed") scope.calls?.throwIfLost();
    return verdict ?? { outcome: "succeeded", result: storeResult(returned, vault) };
  } catch (thrown) {
    const end = failed(thrown, scope, job);
    await close();
    return end;
  }
}

function failed(thrown: unknown, { steps, vault }: Scope, job: JobDefinition | undefined): HandlerEnd {
  const culprit = steps?.culprit(thrown);
  const error = isMissingKey(thrown) ? new PermanentError(thrown.message, { class: "auth" }) : thrown;
  const options = {
    classify: job?.classify,
    secretValues: vault.secretValues,
    step: culprit?.step ?? null,
    now: Date.now(),
  };
  return { outcome: culprit?.timedOut ? "timed-out" : "failed", failure: describeFailure(error, options) };
}

/** `instanceof` alone would run the traps of a thrown proxy, which can throw. */
function isMissingKey(thrown: unknown): thrown is MissingKeyError {
  return types.isNativeError(thrown) && thrown instanceof MissingKeyError;
}

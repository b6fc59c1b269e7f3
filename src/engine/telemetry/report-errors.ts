import { isDrill } from "../job/internal-names.js";
import { type AttemptObserver, loggedRefs } from "../run/attempt-log.js";
import type { ErrorHook } from "./error-hook.js";

/** Passes failed attempts to `onError`. One that was fenced off is reported by the process that took its job away. */
export function reportErrorsTo(hook: ErrorHook | null): AttemptObserver | undefined {
  if (!hook) return undefined;
  return ({ id, name, queue, number, refs }, { outcome, error, next }) => {
    const deadReason = next?.state === "dead" ? next.deadReason : null;
    const failed = outcome === "failed" || outcome === "timed-out" || outcome === "lost";
    // A hand-back in the middle of an atMostOnce step is no failure, and still ends in a dead letter.
    if (!error || !next || !(failed || deadReason) || isDrill(name)) return;
    hook.report(error, {
      id,
      name,
      queue,
      attempt: number,
      refs: loggedRefs(refs),
      step: error.step,
      outcome: failed ? outcome : "failed",
      kind: error.kind,
      class: error.class,
      willRetry: next.state === "queued",
      deadReason,
    });
  };
}

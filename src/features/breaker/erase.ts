import type { Work } from "../../db/work.js";
import { ERASED } from "../../engine/job/refs.js";
import { quotes, type Texts, type Traces } from "../erasure.js";
import { type Breaker, succeededSince } from "./policy.js";
import { latestSuccessAt, lockBreakers, moveBreaker, readBreakers } from "./queries.js";

export function* eraseFromBreakers(traces: Traces, othersOf: (name: string) => Work<Texts>): Work<void> {
  const names = [...(yield* readBreakers())].flatMap(([name, { outage }]) => (outage ? [name] : []));
  for (const [name, breaker] of yield* lockBreakers(names)) {
    const theirs = traces.errors.get(name);
    // Errors from before a success no longer count, and their jobs may be too long gone to say whose they were.
    if (breaker.phase === "closed" && succeededSince(breaker.lastSuccessAt, yield* latestSuccessAt(name))) {
      yield* moveBreaker(name, breaker, { ...breaker, outage: null });
    } else if (theirs) {
      yield* moveBreaker(name, breaker, breakerWithout(breaker, theirs, yield* othersOf(name)));
    }
  }
}

/** A breaker keeps the latest error of each kind. Returns the same object when none is the customer's alone. */
function breakerWithout(breaker: Breaker, theirs: ReadonlySet<string>, others: Texts): Breaker {
  const { outage } = breaker;
  if (!outage) return breaker;
  const causes = outage.causes.map((cause) => {
    if (!quotes(cause.message, theirs)) return cause;
    const message = quotes(cause.message, others.errors) ? cause.message : ERASED;
    return { ...cause, message, step: cause.step !== null && others.steps.has(cause.step) ? cause.step : null };
  });
  return JSON.stringify(causes) === JSON.stringify(outage.causes)
    ? breaker
    : { ...breaker, outage: { ...outage, causes } };
}

import type { StepRecord } from "./journal.js";
import type { LoopMember, StepTrail } from "./path.js";
import type { StepKind, StepSettings } from "./step-options.js";

/** One call of `ctx.step` or `ctx.transaction`. Its `name` is the one on record. */
export interface Step extends StepSettings, LoopMember {
  kind: StepKind;
  /** The name as the handler gave it when the step first started. Its idempotency key is made from that. */
  given: string;
  position: number;
  parent: Step | undefined;
  trail: StepTrail;
  /** Its code has read its idempotency key. */
  keyed?: boolean;
  /** Its code has returned. It stays under way until that is on record. */
  ended?: boolean;
  /** An error that fails it, even if its code returns. */
  spoiled?: { thrown: unknown };
}

export function recordOf({ name, position, parent, atMostOnce, onceKey, formerly, trail }: Step): StepRecord {
  return { name, position, parent: parent?.name ?? null, atMostOnce, onceKey, formerly, trail: JSON.stringify(trail) };
}

/** The step and those that it runs inside, from the innermost. */
export function withEnclosing(step: Step | undefined): Step[] {
  return step ? [step, ...withEnclosing(step.parent)] : [];
}

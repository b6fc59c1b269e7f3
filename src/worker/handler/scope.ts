import { createHash } from "node:crypto";
import type { Settings } from "../../client/config.js";
import { configuredIntake } from "../../client/queue-intake.js";
import type { Report } from "../../core/ending.js";
import type { QueueIntake } from "../../core/intake-options.js";
import type { Vault } from "../../core/step-result.js";
import type { HandlerTransactions } from "../../store/store.js";
import type { Clock } from "../clock.js";
import type { LooseCalls } from "./loose-calls.js";
import type { Stop, Task, WorkerLink } from "./task.js";

/** What the end of a handler needs to know about its steps. */
export interface StepHistory {
  /** The step whose code is calling, also when several run side by side. */
  caller(): string | undefined;
  /** Whether a checkpoint saved in that step is for the code that is calling. */
  sharesCheckpointOf(step: string): boolean;
  throwIfInDoubt(): void;
  /** Whether this was thrown only to keep a step from starting after `ctx.dismiss` or `ctx.snooze`. */
  isHalt(thrown: unknown): boolean;
  culprit(thrown: unknown): { step: string; timedOut: boolean } | undefined;
}

/** What the parts of one running handler share. It stays out of the handler's reach. */
export interface Scope {
  readonly settings: Settings;
  readonly transactions: HandlerTransactions;
  readonly clock: Clock;
  readonly task: Task;
  readonly link: WorkerLink;
  readonly stop: Stop;
  readonly vault: Vault;
  /** Made with the first step, so that a job without steps pays nothing for them. */
  steps: StepHistory | undefined;
  /** Made with the first step or follow-up. */
  calls: LooseCalls | undefined;
  verdict: Report | undefined;
}

export async function intakeOf({ settings, link }: Scope, queue: string): Promise<QueueIntake | null> {
  const intake = configuredIntake(settings, queue);
  return intake === undefined ? link.publishedIntake(queue) : intake;
}

/** A UUID made from parts, for services that accept no other form of idempotency key. */
export function derivedKey(...parts: string[]): string {
  const hex = createHash("sha256").update(parts.join("\n")).digest("hex");
  return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-4${hex.slice(13, 16)}-8${hex.slice(17, 20)}-${hex.slice(20, 32)}`;
}

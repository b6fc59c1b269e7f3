import {
  optional,
  readDurationAtLeast,
  readFlag,
  readList,
  readName,
  readOptions,
  readText,
} from "../../../base/options.js";
import { scrub } from "../../../base/secrets/scrub.js";
import { cut } from "../../../base/text.js";
import { derivedKey, type RunningHandler } from "../running-handler.js";
import type { JournalEntry, StepRecord } from "./journal.js";
import { NAME_TAG } from "./once-key.js";
import type { LoopMember, StepTrail } from "./path.js";
import { reasonForNoResult } from "./stored-result.js";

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

export interface StepSettings {
  atMostOnce: boolean;
  retryRefusals: boolean;
  onceKey: string | null;
  timeoutMs: number | null;
  formerly: string[];
}

export type StepKind = "step" | "transaction";

const optionNames = {
  step: ["timeout", "atMostOnce", "onceKey", "formerly"],
  transaction: ["timeout", "formerly"],
} as const;

export function readStepOptions(options: unknown, kind: StepKind, what: string): StepSettings {
  const given = readOptions<(typeof optionNames.step)[number]>(options, what, optionNames[kind]);
  const guard = `${what}: atMostOnce`;
  const detailed = typeof given.atMostOnce === "object" && readOptions(given.atMostOnce, guard, ["retryRefusals"]);
  const formerly = typeof given.formerly === "string" ? [given.formerly] : given.formerly;
  return {
    atMostOnce: detailed ? given.atMostOnce !== null : readFlag(given.atMostOnce, guard),
    retryRefusals: detailed && readFlag(detailed.retryRefusals, `${guard}.retryRefusals`),
    onceKey: optional(given.onceKey, (key) => readText(key, `${what}: onceKey`, 512)),
    timeoutMs: optional(given.timeout, (timeout) => readDurationAtLeast(timeout, `${what}: timeout`, 1)),
    formerly: readList(formerly, `${what}: formerly`, readName),
  };
}

/**
 * A step's name is shown in errors, logs and alerts, and `Send to ${address}` is a natural one. So a name with something
 * private in it goes on record masked, with a tag that tells it from the others.
 */
export class StepNames {
  readonly #handler: RunningHandler;
  readonly #entries: ReadonlyMap<string, JournalEntry>;
  readonly #earlier = new Map<string, string>();

  constructor(handler: RunningHandler, entries: ReadonlyMap<string, JournalEntry>) {
    this.#handler = handler;
    this.#entries = entries;
    for (const name of entries.keys()) this.#earlier.set(name, name).set(NAME_TAG.exec(name)?.[0] ?? name, name);
  }

  /** The name on record wins, so a retry finds its step even if what counts as private has changed. */
  recorded(given: string): string {
    const { task, vault } = this.#handler;
    const masked = scrub(given, vault.secretValues);
    if (this.#earlier.has(given) || (masked === given && this.#earlier.size === 0)) return given;
    const tag = ` #${derivedKey(task.uuid, "name", given).slice(-12)}`;
    return this.#earlier.get(tag) ?? (masked === given ? given : `${cut(masked, 110)}${tag}`);
  }

  /** Of a step's present and former names, the one under which it has got furthest in this job. */
  choose(present: string, formerly: readonly string[]): string {
    const progress = (given: string) => {
      const entry = this.#entries.get(this.recorded(given));
      if (!entry?.value) return entry ? 1 : 0;
      return reasonForNoResult(entry.value) === null ? 3 : 2;
    };
    return formerly.reduce((best, name) => (progress(name) > progress(best) ? name : best), present);
  }
}

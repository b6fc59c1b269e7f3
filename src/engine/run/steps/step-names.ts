import { scrub } from "../../../base/secrets/redact.js";
import { cut } from "../../../base/text.js";
import { derivedKey, type Scope } from "../scope.js";
import type { JournalEntry } from "./journal.js";
import { NAME_TAG } from "./once-key.js";
import { reasonForNoResult } from "./stored-result.js";

/**
 * A step's name is shown in errors, logs and alerts, and `Send to ${address}` is a natural one. So a name with something
 * private in it goes on record masked, with a tag that tells it from the others.
 */
export class StepNames {
  readonly #scope: Scope;
  readonly #entries: ReadonlyMap<string, JournalEntry>;
  readonly #earlier = new Map<string, string>();

  constructor(scope: Scope, entries: ReadonlyMap<string, JournalEntry>) {
    this.#scope = scope;
    this.#entries = entries;
    for (const name of entries.keys()) this.#earlier.set(name, name).set(NAME_TAG.exec(name)?.[0] ?? name, name);
  }

  /** The name on record wins, so a retry finds its step even if what counts as private has changed. */
  recorded(given: string): string {
    const { task, vault } = this.#scope;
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

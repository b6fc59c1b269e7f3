import { scrub } from "../../core/redact.js";
import { cut } from "../../core/text.js";
import { derivedKey, type Scope } from "./scope.js";

const TAG = / #[0-9a-f]{12}$/;

/**
 * A step's name is shown in errors, logs and alerts, and `Send to ${address}` is a natural one. So a name with something
 * private in it goes on record masked, with a tag that tells it from the others.
 */
export class StepNames {
  readonly #scope: Scope;
  readonly #earlier = new Map<string, string>();

  constructor(scope: Scope, earlier: Iterable<string>) {
    this.#scope = scope;
    for (const name of earlier) this.#earlier.set(name, name).set(TAG.exec(name)?.[0] ?? name, name);
  }

  /** The name on record wins, so a retry finds its step even if what counts as private has changed. */
  recorded(given: string): string {
    const { task, vault } = this.#scope;
    const masked = scrub(given, vault.secretValues);
    if (this.#earlier.has(given) || (masked === given && this.#earlier.size === 0)) return given;
    const tag = ` #${derivedKey(task.uuid, "name", given).slice(-12)}`;
    return this.#earlier.get(tag) ?? (masked === given ? given : `${cut(masked, 110)}${tag}`);
  }
}

import { messageOf } from "../core/errors.js";
import type { Logger } from "../core/logger.js";
import { scrub } from "../core/redact.js";

/** The tasks whose last try failed. An outage fails them all, and is told once. */
export class Problems {
  readonly #byTask = new Map<string, { cause: string; sentence: string }>();

  constructor(private readonly logger: Logger) {}

  get any(): boolean {
    return this.#byTask.size > 0;
  }

  get sentences(): string[] {
    const all = [...this.#byTask.values()];
    return all.filter((each) => all.find(({ cause }) => cause === each.cause) === each).map(({ sentence }) => sentence);
  }

  /** For what went wrong without an error, and has been logged. */
  add(sentence: string): void {
    this.#byTask.set(sentence, { cause: sentence, sentence });
  }

  /** `task` finishes the sentence "Could not …". Resolves to undefined if it fails, so that the other tasks still run. */
  async try<T>(task: string, work: () => Promise<T>): Promise<T | undefined> {
    try {
      const result = await work();
      this.#byTask.delete(task);
      return result;
    } catch (error) {
      const cause = scrub(messageOf(error));
      const sentence = `Could not ${task}. ${cause}`;
      if (![...this.#byTask.values()].some((each) => each.cause === cause)) this.logger.error({}, sentence);
      this.#byTask.set(task, { cause, sentence });
      return undefined;
    }
  }
}

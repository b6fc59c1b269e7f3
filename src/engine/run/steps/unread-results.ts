import type { StoredValue } from "../../../base/values/stored-value.js";
import type { JournalEntry } from "./journal.js";
import type { ReadEntry } from "./journal-reads.js";
import { trailOf } from "./path.js";

/** A page ends with the result that reaches this size. */
const PAGE_BYTES = 2 ** 20;

/**
 * The results that did not come with the journal. They are read a page at a time as the handler replays their steps, and
 * let go once it has them. So a replay holds what the first run held, and one page.
 */
export class UnreadResults {
  readonly #read: (steps: string[]) => Promise<StoredValue[]>;
  /** In the order in which their steps ended, which is that of a replay. */
  readonly #entries: ReadEntry[];
  /** The places in that list of those that no page has had. */
  readonly #unpaged: Map<string, number>;
  #page = new Map<string, StoredValue>();

  constructor(journal: readonly ReadEntry[], read: (steps: string[]) => Promise<StoredValue[]>) {
    const orderOf = (entry: JournalEntry) => trailOf(entry).order ?? 0;
    this.#read = read;
    this.#entries = journal
      .filter((entry) => entry.unreadBytes)
      .sort((a, b) => orderOf(a) - orderOf(b) || a.position - b.position);
    this.#unpaged = new Map(this.#entries.map(({ name }, index) => [name, index]));
  }

  /** For one call at a time. */
  async take(step: string): Promise<StoredValue> {
    if (!this.#page.has(step)) {
      // One that an earlier page has had comes by itself, so no order of asking reads a result more than twice.
      if (!this.#unpaged.has(step)) return (await this.#read([step]))[0] as StoredValue;
      const steps = this.#pageFrom(this.#unpaged.get(step) as number);
      this.#page = new Map((await this.#read(steps)).map((value, index) => [steps[index] as string, value]));
    }
    const value = this.#page.get(step) as StoredValue;
    this.#page.delete(step);
    return value;
  }

  #pageFrom(start: number): string[] {
    const steps: string[] = [];
    for (let index = start, bytes = 0; bytes < PAGE_BYTES; index++) {
      const entry = this.#entries[index];
      if (!entry || !this.#unpaged.delete(entry.name)) break;
      steps.push(entry.name);
      bytes += entry.unreadBytes ?? 0;
    }
    return steps;
  }
}

import { getHeapStatistics } from "node:v8";

/** An attempt holds its journal three times over, and text can take two bytes for each that is stored. */
const SHARE_OF_HEAP = 1 / 16;

/** One attempt's part of the room, from its asking until it leaves. */
export interface Reservation {
  /** False if it gave up first. */
  granted: Promise<boolean>;
  /** Does nothing once it is granted. */
  giveUp(): void;
  leave(): void;
}

/** The memory for the large journals of one worker's attempts. They get it in turn, and one that is alone always fits. */
export class JournalRoom {
  readonly #bytes: number;
  readonly #waiting = new Set<{ bytes: number; answer(granted: boolean): void }>();
  readonly #inside = new Set<object>();
  #taken = 0;

  constructor(bytes = getHeapStatistics().heap_size_limit * SHARE_OF_HEAP) {
    this.#bytes = bytes;
  }

  reserve(bytes: number): Reservation {
    const asker = { bytes, answer(_granted: boolean) {} };
    const granted = new Promise<boolean>((resolve) => {
      asker.answer = resolve;
    });
    const giveUp = () => {
      if (this.#waiting.delete(asker)) asker.answer(false);
      this.#admit();
    };
    const leave = () => {
      if (this.#inside.delete(asker)) this.#taken -= bytes;
      giveUp();
    };
    this.#waiting.add(asker);
    this.#admit();
    return { granted, giveUp, leave };
  }

  #admit(): void {
    for (const asker of this.#waiting) {
      if (this.#inside.size > 0 && this.#taken + asker.bytes > this.#bytes) return;
      this.#waiting.delete(asker);
      this.#inside.add(asker);
      this.#taken += asker.bytes;
      asker.answer(true);
    }
  }
}

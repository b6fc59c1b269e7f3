import { UsageError } from "../../base/errors.js";
import { type DecodedText, findDamage, undecodable } from "./decode-text.js";

interface Position {
  line: number;
  column: number;
}

/** A place in a text that arrives in pieces. What lies behind it is let go. */
export class TextCursor {
  /** The part of the text that is in memory. Offsets count from its start, and `readAhead` moves that. */
  text = "";
  at = 0;
  /** Whether `text` reaches to the end of the whole. */
  ended = false;
  readonly #pieces: AsyncIterator<DecodedText> | Iterator<DecodedText>;
  readonly #source: string;
  #line: number;
  #lineStart: number;
  /** Kept, so that a long line is searched once rather than for each value on it. */
  #lineEnd = -1;

  constructor(pieces: AsyncIterator<DecodedText> | Iterator<DecodedText>, source: string, start?: Position) {
    this.#pieces = pieces;
    this.#source = source;
    this.#line = start?.line ?? 1;
    this.#lineStart = 1 - (start?.column ?? 1);
  }

  get position(): Position {
    return { line: this.#line, column: this.at - this.#lineStart + 1 };
  }

  moveTo(offset: number): void {
    while (this.#lineEnd !== -1 && this.#lineEnd < offset) {
      this.#line++;
      this.#lineStart = this.#lineEnd + 1;
      this.#lineEnd = this.text.indexOf("\n", this.#lineStart);
    }
    this.at = offset;
  }

  /** Reads on until this many characters lie ahead, or the text has ended. */
  async readAhead(characters: number): Promise<void> {
    let text = this.text.slice(this.at);
    let damaged: DecodedText | undefined;
    while (text.length < characters && !this.ended && !damaged) {
      const { done, value: piece } = await this.#pieces.next();
      if (done) this.ended = true;
      else if (piece.damaged) damaged = piece;
      text += done ? "" : piece.text;
    }
    this.#lineStart -= this.at;
    this.#lineEnd = text.indexOf("\n");
    this.text = text;
    this.at = 0;
    if (!damaged) return;
    this.moveTo(text.length - damaged.text.length + findDamage(damaged));
    throw undecodable(this.#source, this.#line, damaged);
  }

  /** Moves past what a sticky pattern of single characters matches. Gives the next character, unless the text ends. */
  async skip(pattern: RegExp): Promise<string | undefined> {
    for (;;) {
      pattern.lastIndex = this.at;
      pattern.test(this.text);
      this.moveTo(pattern.lastIndex);
      if (this.at < this.text.length || this.ended) return this.text[this.at];
      await this.readAhead(1);
    }
  }

  fault(message: string, { line, column } = this.position): UsageError {
    return new UsageError(`${this.#source}, line ${line}, column ${column}: ${message}`);
  }
}

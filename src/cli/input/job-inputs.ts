import { UsageError } from "../../base/errors.js";
import { JsonFault, LOOKAHEAD, scanJson } from "../../base/scan-json.js";
import { INPUT_LIMITS } from "../../base/values/codec.js";
import { decodePieces } from "./decode-text.js";
import { TextCursor } from "./text-cursor.js";

export interface JobInput {
  value: unknown;
  line: number;
  /** In a file that is one array, its position there, from 1. */
  item?: number;
}

/** `\s` takes in the byte-order marks that are left where files were joined. */
const GAP = /\s*/y;
const SPACE = /[ \t\n]*/y;

/** Indentation and escapes make an input's text longer than what is stored. */
const LONGEST_TEXT = 8 * INPUT_LIMITS.bytes;
const TOO_LARGE = `This input is larger than ${INPUT_LIMITS.bytes / 2 ** 20} MiB. Keep large data elsewhere and pass its id or address.`;
const MORE_AFTER =
  "There is more after the JSON value. Write one value a line with no commas between, or one JSON array.";

/**
 * Reads JSON Lines or a JSON array, an input at a time. A file that holds nothing but one array is the list of inputs.
 * In any other, each value is an input, and may go on over several lines as `jq` prints it.
 */
export async function* readJobInputs(bytes: AsyncIterable<Buffer>, source: string): AsyncGenerator<JobInput> {
  const cursor = new TextCursor(decodePieces(bytes), source);
  let next = await cursor.skip(GAP);
  for (let isFirst = true; next !== undefined; isFirst = false) {
    const start = cursor.position;
    const mayBeList = isFirst && next === "[";
    const text = await takeValue(cursor, mayBeList ? scanJson : scanLine);
    if (text === null && !mayBeList) throw cursor.fault(TOO_LARGE);
    // An array that is too large for one input can only be the list, so there is no need to see what follows it.
    if (text === null) yield* readItems(cursor);
    const endLine = cursor.position.line;
    next = await cursor.skip(GAP);
    if (next !== undefined && cursor.position.line === endLine) throw cursor.fault(MORE_AFTER);
    if (text === null) {
      if (next !== undefined) throw cursor.fault(`More follows this array, so it is one input. ${TOO_LARGE}`, start);
    } else if (mayBeList && next === undefined) {
      yield* readItems(new TextCursor([{ text, encoding: "UTF-8" as const, damaged: false }].values(), source, start));
    } else {
      yield { value: JSON.parse(text), line: start.line };
    }
  }
}

/** Such as `jobs.jsonl, line 7`. */
export function placeOf({ line, item }: JobInput, source: string): string {
  return `${source}, line ${line}${item === undefined ? "" : ` (item ${item})`}`;
}

/** Reads the one value of an argument or a whole file. */
export function parseJson(argument: string, source: string): unknown {
  // Blank lines at the start count toward a refusal's line.
  const text = argument.trimEnd();
  const start = text.length - text.trimStart().length;
  try {
    const rest = text.slice(scanJson(text, start)).trimStart();
    if (rest === "") return JSON.parse(text.slice(start));
    throw new JsonFault(text.length - rest.length, "There is more after the JSON value. Give one value.");
  } catch (fault) {
    if (!(fault instanceof JsonFault)) throw fault;
    const before = text.slice(0, fault.offset);
    const column = fault.offset - before.lastIndexOf("\n");
    throw new UsageError(`${source}, line ${before.split("\n").length}, column ${column}: ${fault.message}`);
  }
}

async function* readItems(cursor: TextCursor): AsyncGenerator<JobInput> {
  await cursor.skip(SPACE);
  cursor.moveTo(cursor.at + 1);
  let next = await cursor.skip(SPACE);
  for (let item = 1; next !== "]"; item++) {
    const { line } = cursor.position;
    const text = await takeValue(cursor, scanJson);
    if (text === null) throw cursor.fault(TOO_LARGE);
    yield { value: JSON.parse(text), line, item };

    const end = cursor.position;
    next = await cursor.skip(SPACE);
    if (next === "]") break;
    if (next === undefined) throw cursor.fault('The JSON ends too early: expected "," or "]".', end);
    if (next !== ",") throw cursor.fault('Not valid JSON: expected "," or "]".');
    const comma = cursor.position;
    cursor.moveTo(cursor.at + 1);
    next = await cursor.skip(SPACE);
    if (next === "]") throw cursor.fault('JSON allows no comma before "]". Remove it.', comma);
    if (next === undefined) {
      throw cursor.fault("The JSON ends too early: expected a JSON value.", { ...comma, column: comma.column + 1 });
    }
  }
  cursor.moveTo(cursor.at + 1);
}

/** Moves past the value at the cursor and gives its checked text. Null, with no move, if it is too large for an input. */
async function takeValue(cursor: TextCursor, scan: typeof scanJson): Promise<string | null> {
  for (;;) {
    const { text, at, ended } = cursor;
    let outcome: number | JsonFault;
    try {
      outcome = scan(text, at);
    } catch (fault) {
      if (!(fault instanceof JsonFault)) throw fault;
      outcome = fault;
    }
    const reached = typeof outcome === "number" ? outcome : outcome.reached;
    if (reached - at > LONGEST_TEXT) return null;
    if (ended || reached + LOOKAHEAD <= text.length) {
      cursor.moveTo(typeof outcome === "number" ? outcome : outcome.offset);
      if (typeof outcome !== "number") throw cursor.fault(outcome.message);
      return text.slice(at, outcome);
    }
    // Twice as much each time, so that a long value is not scanned once for each piece.
    await cursor.readAhead(Math.min(2 * (text.length - at), LONGEST_TEXT + LOOKAHEAD) + 1);
  }
}

function scanLine(text: string, start: number): number {
  try {
    return scanJson(text, start);
  } catch (fault) {
    // A line that is cut short reads on into the next one, which would get the blame.
    const lineEnd = text.indexOf("\n", start);
    if (lineEnd === -1 || /[ \t"}\]]/.test(text[lineEnd + 1] ?? "")) throw fault;
    try {
      return scanJson(text.slice(0, lineEnd), start);
    } catch (lineFault) {
      // Only the whole scan knows whether more text could mend the value.
      throw Object.assign(lineFault as JsonFault, { reached: (fault as JsonFault).reached });
    }
  }
}

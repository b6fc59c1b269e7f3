import { UsageError } from "../../core/errors.js";
import { JsonFault, type Scanned, scanJson } from "../../core/scan-json.js";
import { decodeText, findDamage } from "./decode-text.js";

export interface JobInputs {
  inputs: unknown[];
  /** Where an input came from, such as `jobs.jsonl, line 7`. */
  placeOf(index: number): string;
}

/** `\s` takes in the byte-order marks that are left where files were joined. */
const GAP = /\s*/y;

/**
 * Reads JSON Lines or a JSON array. A file that holds nothing but one array is the list of inputs. In any other, each
 * value is an input, and may go on over several lines as `jq` prints it.
 */
export function parseJobInputs(bytes: Buffer, source: string): JobInputs {
  const { text, encoding } = decodeText(bytes);
  const damage = findDamage(text);
  if (damage !== -1) {
    throw new UsageError(
      `${source}, line ${lineAt(text, damage)}: This is not valid ${encoding}. Save the file as UTF-8.`,
    );
  }
  const values = locateFaults(text, source, () => scanValues(text));
  const parsed = values.map(({ start, end }): unknown => JSON.parse(text.slice(start, end)));
  const [first] = parsed;
  if (parsed.length === 1 && Array.isArray(first)) {
    const starts = values[0]?.itemStarts ?? [];
    return { inputs: first, placeOf: (index) => `${source}, line ${lineAt(text, starts[index])} (item ${index + 1})` };
  }
  return { inputs: parsed, placeOf: (index) => `${source}, line ${lineAt(text, values[index]?.start)}` };
}

/** Reads one input that was typed as an argument. */
export function parseJobInput(argument: string, source: string): unknown {
  const text = argument.trim();
  locateFaults(text, source, () => {
    const { end } = scanJson(text, 0);
    if (end < text.length)
      throw new JsonFault(skipGap(text, end), "There is more after the JSON value. Give one value.");
  });
  return JSON.parse(text);
}

function scanValues(text: string): (Scanned & { start: number })[] {
  const values = [];
  for (let start = skipGap(text, 0); start < text.length; ) {
    const scanned = scanValue(text, start, values.length === 0);
    values.push({ ...scanned, start });
    start = skipGap(text, scanned.end);
    if (start < text.length && !text.slice(scanned.end, start).includes("\n")) {
      throw new JsonFault(
        start,
        "There is more after the JSON value. Write one value a line with no commas between, or one JSON array.",
      );
    }
  }
  return values;
}

function scanValue(text: string, start: number, isFirst: boolean): Scanned {
  try {
    return scanJson(text, start);
  } catch (fault) {
    // A line that is cut short reads on into the next one, which would get the blame.
    const lineEnd = text.indexOf("\n", start);
    const spansLines = (isFirst && text[start] === "[") || /[ \t"}\]]/.test(text[lineEnd + 1] ?? "");
    if (lineEnd !== -1 && !spansLines) scanJson(text.slice(0, lineEnd), start);
    throw fault;
  }
}

function locateFaults<T>(text: string, source: string, scan: () => T): T {
  try {
    return scan();
  } catch (fault) {
    if (!(fault instanceof JsonFault)) throw fault;
    const column = fault.offset - text.slice(0, fault.offset).lastIndexOf("\n");
    throw new UsageError(`${source}, line ${lineAt(text, fault.offset)}, column ${column}: ${fault.message}`);
  }
}

function skipGap(text: string, offset: number): number {
  GAP.lastIndex = offset;
  GAP.test(text);
  return GAP.lastIndex;
}

function lineAt(text: string, offset = 0): number {
  return text.slice(0, offset).split("\n").length;
}

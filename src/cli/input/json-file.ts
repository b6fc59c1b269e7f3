import { UsageError } from "../../base/errors.js";
import { decodeText, findDamage, undecodable } from "./decode-text.js";
import { parseJson } from "./job-inputs.js";
import { readInputFile } from "./read-file.js";

/** The one JSON value of a file, or of standard input for "-". */
export async function readJsonFile(path: string): Promise<{ value: unknown; source: string }> {
  const { bytes, source } = await readInputFile(path);
  const decoded = decodeText(bytes);
  const { text, damaged } = decoded;
  if (damaged) throw undecodable(source, text.slice(0, findDamage(decoded)).split("\n").length, decoded);
  if (text.trim() === "") throw new UsageError(`${source} is empty. Check the command that wrote it.`);
  return { value: parseJson(text, source), source };
}

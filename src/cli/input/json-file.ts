import { UsageError } from "../../core/errors.js";
import { decodeText, findDamage } from "./decode-text.js";
import { parseJobInput } from "./job-inputs.js";
import { readInputFile } from "./read-file.js";

/** The one JSON value of a file, or of standard input for "-". */
export async function readJsonFile(path: string): Promise<{ value: unknown; source: string }> {
  const { bytes, source } = await readInputFile(path);
  const { text, encoding } = decodeText(bytes);
  if (findDamage(text) !== -1) throw new UsageError(`${source} is not valid ${encoding}. Save the file as UTF-8.`);
  if (text.trim() === "") throw new UsageError(`${source} is empty. Check the command that wrote it.`);
  return { value: parseJobInput(text, source), source };
}

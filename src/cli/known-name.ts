import { UsageError } from "../core/errors.js";
import { didYouMean } from "../core/nearest.js";
import { listSome } from "../core/phrases.js";
import { quoteValue } from "../core/text.js";
import type { Warden } from "../index.js";

/** A misspelt `--name` selects nothing, which reads as good news. So an empty result has its name checked. */
export async function checkingName<Result extends unknown[] | { ids: unknown[] }>(
  warden: Warden,
  name: string | undefined,
  pending: Promise<Result>,
): Promise<Result> {
  const result = await pending;
  const selected = Array.isArray(result) ? result : result.ids;
  if (name === undefined || selected.length > 0) return result;
  const known = (await warden.status()).jobTypes.map((type) => type.name);
  if (known.length === 0 || known.includes(name)) return result;
  const hint = didYouMean(name, known) || ` The names are: ${listSome(known, 20)}.`;
  throw new UsageError(`No job is named ${quoteValue(name)}.${hint}`);
}

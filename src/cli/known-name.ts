import { UsageError } from "../base/errors.js";
import { didYouMean } from "../base/options.js";
import { listSome } from "../base/phrases.js";
import { quoteValue } from "../base/text.js";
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
  requireKnown("job", name, (await warden.status()).jobTypes);
  return result;
}

/** With none known, as in a new database, any name passes. */
export function requireKnown(kind: "job" | "queue", name: string, among: readonly { name: string }[]): void {
  const known = among.map((each) => each.name);
  if (known.length === 0 || known.includes(name)) return;
  const hint = didYouMean(name, known) || ` The ${kind === "job" ? "names" : "queues"} are: ${listSome(known, 20)}.`;
  throw new UsageError(`No ${kind} is named ${quoteValue(name)}.${hint}`);
}

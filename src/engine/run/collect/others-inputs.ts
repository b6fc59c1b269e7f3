import { scrub } from "../../../base/secrets/scrub.js";
import type { JobError } from "../../job/job-error.js";

/**
 * For an error that several jobs keep: masks the texts that it quotes from their inputs, unless all of them have that text.
 * `inputs` are the stored ones, which the handler cannot have changed.
 */
export function withoutInputs(error: JobError, inputs: readonly string[]): JobError {
  if (inputs.length < 2) return error;
  const { message, stack, causes } = error;
  const words = [message, ...causes.map((cause) => cause.message)].join("\n");
  const holders = new Map<string, number>();
  for (const input of inputs) {
    for (const text of textsIn(input)) holders.set(text, (holders.get(text) ?? 0) + 1);
  }
  const quoted = [...holders].flatMap(([text, count]) => (count < inputs.length && isQuoted(text, words) ? text : []));
  if (quoted.length === 0) return error;
  const mask = (text: string) => scrub(text, Object.freeze(quoted));
  return {
    ...error,
    message: mask(message),
    stack: stack === null ? null : mask(stack),
    causes: causes.map((cause) => ({ ...cause, message: mask(cause.message) })),
  };
}

/** A long text may be quoted in part, and any text as JSON. */
function isQuoted(text: string, words: string): boolean {
  const head = text.slice(0, 64);
  return words.includes(head) || words.includes(JSON.stringify(head).slice(1, -1));
}

function textsIn(input: string): Set<string> {
  const texts = new Set<string>();
  JSON.parse(input, (_, value: unknown) => {
    if (typeof value === "string") texts.add(value);
    return value;
  });
  return texts;
}

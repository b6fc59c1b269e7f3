import { redactFields } from "../../../base/secrets/redact-fields.js";
import { scrub } from "../../../base/secrets/scrub.js";
import type { JobError } from "../../job/job-error.js";
import { shownMeta } from "../../job/meta.js";
import type { Assignment } from "../link.js";
import type { LogMask } from "../logs/kept-log.js";

/** What is each job's own, as JSON: its input and its meta. They are the stored ones, which the handler cannot have changed. */
export function storedInputs(members: readonly { task: Assignment }[]): string[] {
  return members.map(({ task: { input, meta } }) =>
    meta === "" ? input.text : `[${input.text},${JSON.stringify(shownMeta(meta))}]`,
  );
}

/** For an error that several jobs keep: masks the texts that it quotes from their inputs, unless all of them have that text. */
export function withoutInputs(error: JobError, inputs: readonly string[]): JobError {
  if (inputs.length < 2) return error;
  const { message, stack, causes } = error;
  const words = [message, ...causes.map((cause) => cause.message)].join("\n");
  const quoted = unsharedTexts(inputs).filter((text) => isQuoted(text, words));
  if (quoted.length === 0) return error;
  const mask = (text: string) => scrub(text, Object.freeze(quoted));
  return {
    ...error,
    message: mask(message),
    stack: stack === null ? null : mask(stack),
    causes: causes.map((cause) => ({ ...cause, message: mask(cause.message) })),
  };
}

/** The same for a call's log, which one job keeps: erasing another would not reach it. */
export function logWithoutInputs(inputs: readonly string[]): LogMask {
  const texts = unsharedTexts(inputs);
  return (lines) => {
    const words = JSON.stringify(lines);
    const quoted = Object.freeze(texts.filter((text) => isQuoted(text, words)));
    if (quoted.length === 0) return lines;
    return lines.map((line) => ({
      ...line,
      message: scrub(line.message, quoted),
      fields: redactFields(line.fields, quoted) as typeof line.fields,
    }));
  };
}

function unsharedTexts(inputs: readonly string[]): string[] {
  const holders = new Map<string, number>();
  for (const input of inputs) {
    for (const text of textsIn(input)) holders.set(text, (holders.get(text) ?? 0) + 1);
  }
  return [...holders].flatMap(([text, count]) => (count < inputs.length ? text : []));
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

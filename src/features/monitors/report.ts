import { scrub, scrubAndCut } from "../../base/secrets/scrub.js";
import { REDACTED } from "../../base/secrets/spans.js";
import { readText } from "../../engine/job/classify/thrown.js";
import { UUID } from "./options.js";
import type { PingReport } from "./state.js";

export const MAX_BODY_CHARS = 10_000;
/** How much of a body's end is read: room for a JSON report with stack traces in it. */
export const BODY_WINDOW_BYTES = 256 * 1024;

/** How far before the cut a text is read, so that a secret which straddles the cut is seen whole. */
const LOOKBEHIND_CHARS = 16_384;
const MAX_STEP_CHARS = 128;
const MAX_ERROR_CHARS = 2_000;

// After our own names come those of n8n's Error Trigger, for a failed execution and for a failed trigger node.
const STEP_PATHS = [
  ["step"],
  ["node"],
  ["node", "name"],
  ["execution", "error", "node", "name"],
  ["execution", "lastNodeExecuted"],
  ["trigger", "error", "node", "name"],
];
const ERROR_PATHS = [
  ["error"],
  ["error", "message"],
  ["message"],
  ["execution", "error", "message"],
  ["trigger", "error", "message"],
  ["trigger", "error", "cause", "message"],
];

// Whoever has a ping URL can hide that monitor's failures. A slash may be escaped for JSON or for a URL.
const SLASH = String.raw`(?:\\?/|%2f)`;
const KEY = String.raw`[^\s/\\"'<>?]`;
const PING_SECRET = new RegExp(
  `(${SLASH}ping${SLASH}|hc-ping\\.com${SLASH})(?:${KEY}{8,}|${KEY}+(?=${SLASH}))|(${SLASH}checks${SLASH})${UUID}|${UUID}(?=@hc-ping)`,
  "gi",
);

// Colours, titles and links, and the short codes. Node's `stripVTControlCharacters` takes quadratic time on "ESC[#;#;#;…".
// biome-ignore lint/suspicious/noControlCharactersInRegex: these are what it looks for
const TERMINAL_CODE = /(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b\]\P{Cc}*(?:\x07|\x1b\\|\x9c)|\x1b[ -/]*[0-~]/gu;

function withoutPingUrls(text: string): string {
  return text.replace(TERMINAL_CODE, "").replace(PING_SECRET, `$1$2${REDACTED}`);
}

/** What is stored of a ping. A step or error that is given wins over one in a JSON body. */
export function readReport(given: PingReport, secretValues: readonly string[]): PingReport {
  const json = parseReport(given.body ?? "");
  const field = (own: string | null, paths: string[][], maxChars: number) => {
    const text = own?.trim() || paths.map((path) => readText(json, ...path).trim()).find(Boolean);
    return text ? scrubAndCut(withoutPingUrls(text), maxChars, secretValues) : null;
  };
  return {
    exitStatus: given.exitStatus,
    step: field(given.step, STEP_PATHS, MAX_STEP_CHARS)?.replace(/[\s\p{Cc}]+/gu, " ") ?? null,
    error: field(given.error, ERROR_PATHS, MAX_ERROR_CHARS),
    body: scrubbedTail(given.body ?? "", secretValues) || null,
  };
}

function parseReport(body: string): unknown {
  if (body.length > BODY_WINDOW_BYTES || !/^\s*[[{]/.test(body)) return undefined;
  try {
    const parsed: unknown = JSON.parse(body);
    return Array.isArray(parsed) ? parsed[0] : parsed;
  } catch {
    // Logs often start with a bracket. It is kept as text.
    return undefined;
  }
}

function scrubbedTail(body: string, secretValues: readonly string[]): string {
  const read = body.slice(-(MAX_BODY_CHARS + LOOKBEHIND_CHARS));
  const clean = scrub(withoutPingUrls(read), secretValues).trimEnd();
  if (read.length === body.length) return tailOf(clean, MAX_BODY_CHARS);
  // Masks shorten the text, which could pull a half-read secret at the start of `read` into view.
  return tailOf(clean, Math.min(MAX_BODY_CHARS, Math.floor(clean.length / 2)));
}

/** The end of a text in at most `maxChars` UTF-16 units, the ellipsis included, without splitting a surrogate pair. */
export function tailOf(text: string, maxChars: number): string {
  if (text.length <= maxChars) return text;
  return `…${text.slice(text.length - maxChars + 1).replace(/^\p{Surrogate}/u, "")}`;
}

/** The last `BODY_WINDOW_BYTES` of a stream of any length. */
export class BodyTail {
  #chunks: Uint8Array[] = [];
  #bytes = 0;

  add(chunk: Uint8Array): void {
    this.#chunks.push(chunk);
    this.#bytes += chunk.length;
    if (this.#bytes < 2 * BODY_WINDOW_BYTES && this.#chunks.length < 1_000) return;
    const kept = this.#window();
    this.#chunks = [kept];
    this.#bytes = kept.length;
  }

  /** What is not UTF-8 reads as U+FFFD. */
  text(): string {
    return this.#window().toString();
  }

  #window(): Buffer {
    return Buffer.concat(this.#chunks).subarray(-BODY_WINDOW_BYTES);
  }
}

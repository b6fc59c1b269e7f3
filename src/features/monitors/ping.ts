import { DAY } from "../../base/duration.js";
import { scrub, scrubAndCut } from "../../base/secrets/scrub.js";
import { REDACTED } from "../../base/secrets/spans.js";
import { type Bucket, tokensIn } from "../../base/token-bucket.js";
import { readText } from "../../engine/job/classify/thrown.js";
import type { MonitorPolicy } from "./options.js";
import {
  dueAfter,
  endsWithRun,
  type MonitorState,
  type Moved,
  type OpenRun,
  type PingReport,
  resumed,
  troubled,
} from "./policy.js";

export const pingKinds = ["success", "start", "fail", "log"] as const;

export type PingKind = (typeof pingKinds)[number];

export interface Ping {
  kind: PingKind;
  rid: string | null;
  /** As the sender measured it. */
  durationMs: number | null;
}

export const PING_BUCKET: Bucket = { everyMs: 1_000, capacity: 60 };
export const MAX_OPEN_RUNS = 100;
/** A host whose clock is ahead pings just before the time that its run is for. */
const CLOCK_ALLOWANCE_MS = 5_000;
const UNENDED_KEPT_MS = DAY;
const MAX_UNENDED = 10;

/** The state with the ping's token taken, or null if the ping is over the rate and may be dropped. */
export function admitPing(state: MonitorState, ping: Ping, now: number): MonitorState | null {
  if (ping.kind === "fail") return state;
  const tokens = tokensIn(PING_BUCKET, state.emptyAt, now);
  // Logs leave half of the tokens, so that a talkative run cannot crowd out the next one's start.
  const kept = ping.kind === "log" ? PING_BUCKET.capacity / 2 : 0;
  if (tokens >= kept + 1) return { ...state, emptyAt: now - (tokens - 1) * PING_BUCKET.everyMs };
  // Dropping one of these would raise or prolong a false alarm.
  const needed = state.downSince !== null || now >= state.dueAt || runsOf(state, ping.rid).length > 0;
  return ping.kind === "success" && needed ? state : null;
}

/** `before` must have been advanced to `now`. */
export function applyPing(
  before: MonitorState,
  policy: MonitorPolicy,
  { kind, rid, durationMs, ...report }: Ping & PingReport,
  now: number,
): Moved {
  const runs = runsOf(before, rid).filter((run) => rid !== null || !isOutdated(run, policy, now));
  const state = { ...before, lastPingAt: now };
  // The `message` in a success's body is no error.
  const event = { ...report, error: kind === "success" ? null : report.error, kind, at: now, rid, startedAt: null };

  if (kind === "log") {
    const openRuns = state.openRuns.map((run) =>
      runs.includes(run) ? { ...run, step: report.step ?? run.step } : run,
    );
    return { state: { ...state, openRuns }, events: [event] };
  }
  if (kind === "start") {
    // A client that repeats its start must not move the run's deadline.
    const repeated = rid !== null && runs.some((run) => !run.overran);
    const run = { rid, startedAt: now, step: report.step, overran: false };
    const openRuns = repeated ? state.openRuns : withRun(state.openRuns, run);
    return { state: { ...state, openRuns, dueAt: dueAfterRun(policy, now) }, events: [event] };
  }

  const run = runs.at(-1);
  const startedAt = durationMs === null ? (run?.startedAt ?? null) : now - durationMs;
  const step = report.step ?? (kind === "fail" ? (run?.step ?? null) : null);
  const awake = endsWithRun(state.pause, now) ? resumed(state, policy, now) : state;
  const ended = {
    ...awake,
    openRuns: runsLeft(awake.openRuns, runs, now),
    // Its start has answered for its own time, and the end of a long run must not answer for the next.
    dueAt: run && "cron" in policy.cadence ? awake.dueAt : dueAfterRun(policy, now),
  };
  const events = [{ ...event, rid: run?.rid ?? rid, startedAt, step }];
  if (kind === "success") return { state: { ...ended, lastSuccessAt: now, downSince: null }, events };
  const failure = { ...report, cause: "failed", at: now, since: startedAt, step } as const;
  return { state: ended.pause ? { ...ended, lastFailure: failure } : troubled(ended, failure), events };
}

/** Runs without a `rid` cannot be told apart, so a ping without one is about all of them, or else about the newest. */
function runsOf({ openRuns }: MonitorState, rid: string | null): OpenRun[] {
  if (rid !== null) return openRuns.filter((run) => run.rid === rid);
  const current = openRuns.filter((run) => run.passedAt === undefined);
  const same = current.filter((run) => run.rid === null);
  return same.length === 0 ? current.slice(-1) : same;
}

/** A run that overran has most likely died, so once another is due, a ping without a `rid` is that one's. */
function isOutdated({ overran, startedAt }: OpenRun, policy: MonitorPolicy, now: number): boolean {
  return overran && "cron" in policy.cadence && dueAfterRun(policy, now) > dueAfterRun(policy, startedAt);
}

/** What stays open after a ping has ended the runs `paired`. The end of a timely run is not that of one that overran. */
function runsLeft(openRuns: readonly OpenRun[], paired: readonly OpenRun[], now: number): OpenRun[] {
  const left = openRuns.filter((run) => !paired.includes(run) || (run.overran && !paired.at(-1)?.overran));
  const unended = left
    .filter((run) => run.overran)
    .map((run) => ({ ...run, passedAt: run.passedAt ?? now }))
    .filter((run) => now - run.passedAt < UNENDED_KEPT_MS);
  return [...unended.slice(-MAX_UNENDED), ...left.filter((run) => !run.overran)];
}

/** When there is no room the oldest runs stay, because their deadlines come first. */
function withRun(openRuns: OpenRun[], run: OpenRun): OpenRun[] {
  const kept = openRuns.length < MAX_OPEN_RUNS ? openRuns : openRuns.filter((each) => !each.overran);
  return [...kept, run].slice(0, MAX_OPEN_RUNS);
}

function dueAfterRun(policy: MonitorPolicy, now: number): number {
  const next = dueAfter(policy, now);
  if (!("cron" in policy.cadence) || next - now > CLOCK_ALLOWANCE_MS) return next;
  const afterNext = dueAfter(policy, next);
  return next - now <= (afterNext - next) / 10 ? afterNext : next;
}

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
const UUID = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}";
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

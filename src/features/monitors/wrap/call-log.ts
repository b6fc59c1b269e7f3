import { randomUUID } from "node:crypto";
import { causesOf, isObject, readText, typeOf } from "../../../engine/job/classify/thrown.js";
import { MAX_OPEN_RUNS } from "../ping-policy.js";
import { NO_REPORT, type PingReport } from "../state.js";
import type { Digest, Ends } from "./digest.js";

const MOST_CAUSES = 3;

export interface Call {
  startedAt: number;
  /** Set once a digest has told of its start. */
  rid?: string;
}

interface Counted {
  count: number;
  firstAt: number;
  at: number;
  last: Call;
  thrown: unknown;
}

/** Counts a handler's calls in memory. `begin` and `end` run inside the real work, so they do no more than that. */
export class CallLog {
  readonly #now: () => number;
  readonly #open = new Set<Call>();
  #closed: string[] = [];
  #span: Pick<Digest, "firstAt" | "lastAt" | "lastStartAt" | "endedWell"> | undefined;
  #counts: Partial<Record<"successes" | "failures", Counted>> = {};

  constructor(now: () => number) {
    this.#now = now;
  }

  get isEmpty(): boolean {
    return this.#span === undefined;
  }

  get failures(): number {
    return this.#counts.failures?.count ?? 0;
  }

  /** Not scrubbed. */
  get lastError(): string | null {
    return this.#counts.failures ? describeThrown(this.#counts.failures.thrown) : null;
  }

  begin(): Call {
    const call = { startedAt: this.#now() };
    this.#extend(call.startedAt).lastStartAt = call.startedAt;
    // Beyond these a call is counted when it ends, and not watched until then.
    if (this.#open.size < MAX_OPEN_RUNS) this.#open.add(call);
    return call;
  }

  end(call: Call, how: "successes" | "failures", thrown?: unknown): void {
    const at = this.#now();
    this.#extend(at).endedWell = how === "successes";
    this.#open.delete(call);
    if (call.rid) this.#closed.push(call.rid);
    const before = this.#counts[how];
    this.#counts[how] = { count: (before?.count ?? 0) + 1, firstAt: before?.firstAt ?? at, at, last: call, thrown };
  }

  /** All that has happened since the last take. Its reports are not scrubbed yet. */
  take(): Digest | null {
    const [span, closed, { successes, failures }] = [this.#span, this.#closed, this.#counts];
    if (!span) return null;
    this.#span = undefined;
    this.#closed = [];
    this.#counts = {};
    const opened = [...this.#open]
      .filter(({ rid }) => rid === undefined)
      .map((call) => Object.assign(call, { rid: randomUUID() }));
    return {
      ...span,
      opened,
      closed,
      successes: successes
        ? endsOf(successes, { ...NO_REPORT, body: countNote(successes, "successes") || null })
        : null,
      failures: failures ? endsOf(failures, failureReport(failures)) : null,
    };
  }

  #extend(at: number) {
    this.#span ??= { firstAt: at, lastAt: at, lastStartAt: null, endedWell: false };
    this.#span.lastAt = at;
    return this.#span;
  }
}

function endsOf({ count, firstAt, at, last }: Counted, report: PingReport): Ends {
  return { count, firstAt, at, startedAt: last.startedAt, rid: last.rid ?? randomUUID(), report };
}

function countNote({ count }: Counted, what: string): string {
  return count > 1 ? `The last of ${count} ${what} since the report before.` : "";
}

function failureReport(failures: Counted): PingReport {
  const body = [readText(failures.thrown, "stack"), countNote(failures, "failures")].filter(Boolean).join("\n");
  return { ...NO_REPORT, error: describeThrown(failures.thrown), body };
}

/** With its causes, since "fetch failed" alone says nothing. An object's other fields may be a customer's data. */
function describeThrown(thrown: unknown): string {
  const describe = (value: unknown) =>
    isObject(value) ? [typeOf(value), readText(value, "message")].filter(Boolean).join(": ") : String(value);
  return [thrown, ...causesOf(thrown, MOST_CAUSES)].map(describe).join(", caused by ");
}

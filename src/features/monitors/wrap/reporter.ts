import { MINUTE } from "../../../base/duration.js";
import { messageOf } from "../../../base/errors.js";
import { LogThrottle } from "../../../base/logger.js";
import { counted, sentence } from "../../../base/phrases.js";
import { backoffMs } from "../../../base/retrying.js";
import { scrub, scrubAndCut } from "../../../base/secrets/scrub.js";
import type { Database } from "../../../db/store.js";
import { requireOwnEnvironment } from "../../../engine/enqueue/own-environment.js";
import type { MonitorSettings } from "../options.js";
import { type Call, CallLog } from "./call-log.js";
import type { Digest } from "./digest.js";
import type { Observer } from "./observe.js";
import type { Wrapping } from "./options.js";
import { defineAndRecord, type Recorded, recordIfKnown } from "./record.js";

const REPORT_EVERY_MS = 5_000;
const LOGGED_ERROR_CHARS = 500;

export interface ReporterHost {
  db: Database;
  settings: MonitorSettings;
  now(): number;
  /** There are calls to report. */
  onCalls(): void;
  onRecorded(news: { failed: boolean; wentDown: boolean }): void;
}

/** Writes what the handlers of one name have done: at once after a quiet time, and else every few seconds. */
export class Reporter implements Observer {
  readonly #log: CallLog;
  readonly #throttle = new LogThrottle();
  /** Taken from the log and not yet written. It is sent again unchanged, so that its failures count once. */
  #unsent: Digest | null = null;
  /** What the database has been told of the monitor. */
  #defined: Wrapping | undefined;
  #sending: Promise<unknown> = Promise.resolve();
  /** Stays set until the write that it begins has ended. */
  #timer: NodeJS.Timeout | undefined;
  #restUntil = 0;
  #failedTries = 0;
  #closed = false;

  constructor(
    private readonly name: string,
    private wrapping: Wrapping,
    private readonly host: ReporterHost,
  ) {
    this.#log = new CallLog(host.now);
  }

  get hasUnsent(): boolean {
    return this.#unsent !== null || !this.#log.isEmpty;
  }

  /** The latest options count. One with a period is added now, so that a handler which is never called is missed. */
  use(wrapping: Wrapping): void {
    const next = { ...wrapping, policy: wrapping.policy ?? this.wrapping.policy };
    if (JSON.stringify(next) !== JSON.stringify(this.wrapping)) this.wrapping = next;
    if (this.#awaitsDefinition) this.#arm();
  }

  begin(): Call {
    this.#noteCall();
    return this.#log.begin();
  }

  end(call: Call, how: "successes" | "failures", thrown?: unknown): void {
    this.#log.end(call, how, thrown);
    this.#noteCall();
    if (this.#closed && how === "failures" && this.#throttle.allows()) this.logUnsent("the warden is closed");
  }

  /** Tries once to write all that has happened. It does not reject. */
  flush(): Promise<unknown> {
    this.#sending = this.#sending.then(async () => {
      if (this.#unsent && !(await this.#send())) return;
      this.#unsent = this.#log.take();
      if (this.#unsent || this.#awaitsDefinition) await this.#send();
    });
    return this.#sending;
  }

  async close(): Promise<void> {
    this.#closed = true;
    clearTimeout(this.#timer);
    await this.flush();
    this.logUnsent("the warden is closed");
    this.#throttle.reset();
  }

  /** The log is the last place for a failure that will never be written. */
  logUnsent(why: string): void {
    const failures = this.#describeUnsent();
    if (failures)
      this.host.settings.logger.error({ monitor: this.name }, `Gave up reporting, since ${why}.${failures}`);
  }

  get #awaitsDefinition(): boolean {
    const policy = this.wrapping.policy ?? this.host.settings.monitors?.get(this.name)?.policy;
    return this.#defined !== this.wrapping && Boolean(policy?.cadence);
  }

  #noteCall(): void {
    if (this.#closed) return;
    this.host.onCalls();
    this.#arm();
  }

  #arm(): void {
    if (this.#timer || this.#closed) return;
    const fire = async () => {
      await this.flush();
      this.#timer = undefined;
      if (this.hasUnsent || this.#awaitsDefinition) this.#arm();
    };
    this.#timer = setTimeout(fire, Math.max(0, this.#restUntil - performance.now())).unref();
  }

  /** Resolves to whether it was written. */
  async #send(): Promise<boolean> {
    const digest = this.#unsent;
    try {
      const { policy, wentDown } = await this.#write(digest);
      this.#unsent = null;
      this.#failedTries = 0;
      this.#throttle.reset();
      // A report must not be so late that its run counts as late or too long.
      const restMs = Math.min(REPORT_EVERY_MS, policy.graceMs / 4, (policy.finishWithinMs ?? policy.graceMs) / 4);
      if (digest) this.#restUntil = performance.now() + restMs;
      this.host.onRecorded({ failed: Boolean(digest?.failures), wentDown });
      return true;
    } catch (error) {
      this.#restUntil = performance.now() + backoffMs(++this.#failedTries, 500, MINUTE / 2);
      if (this.#throttle.allows()) {
        const fault = `Could not report to the monitor "${this.name}". ${sentence(scrub(messageOf(error)))}`;
        this.host.settings.logger.warn({ monitor: this.name }, `${fault} The work goes on.${this.#describeUnsent()}`);
      }
      return false;
    }
  }

  async #write(digest: Digest | null): Promise<Recorded> {
    const [{ db, settings, now }, wrapping] = [this.host, this.wrapping];
    const report = { name: this.name, digest, recoverAfterMs: wrapping.recoverAfterMs, now };
    await requireOwnEnvironment(db, settings, "Nothing was recorded.");
    const known = this.#defined === wrapping ? await db.write(() => recordIfKnown(report)) : undefined;
    // In a transaction of its own, because the list's lock comes before any row's.
    const recorded = known ?? (await db.write(() => defineAndRecord(report, wrapping.policy, settings)));
    this.#defined = wrapping;
    return recorded;
  }

  /** A sentence to append, or nothing. */
  #describeUnsent(): string {
    const count = (this.#unsent?.failures?.count ?? 0) + this.#log.failures;
    if (count === 0) return "";
    const last = scrubAndCut(this.#log.lastError ?? this.#unsent?.failures?.report.error ?? "", LOGGED_ERROR_CHARS);
    return ` Not recorded: ${counted(count, "failure")} of "${this.name}". The last: ${sentence(last)}`;
  }
}

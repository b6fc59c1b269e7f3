import { setTimeout as sleep } from "node:timers/promises";
import { causeOf, sendRequest } from "../../alerts/channels/post.js";
import { formatDuration } from "../../base/duration.js";
import { messageOf } from "../../base/errors.js";
import { type Logger, LogThrottle } from "../../base/logger.js";
import { scrub } from "../../base/secrets/scrub.js";
import type { Database } from "../../db/store.js";
import { expectSleepersBack, readWakeSecret } from "./queries.js";
import { AWAKE_HEADER } from "./wake-route.js";

const TIMEOUT_MS = 10_000;
/** A serverless host may freeze the process as soon as its write returns, so the write waits this long for the call. */
const CALLER_WAITS_MS = 1_000;
/** After each failed try. A deploy can take the worker away for some seconds. */
const PAUSES_MS = [500, 2_000, 8_000];

/** Calls one `wakeUrl`, unless its worker has promised to be awake. */
export class WakeCall {
  readonly #log = new LogThrottle();
  readonly #closing = new AbortController();
  #secret: string | null = null;
  #awakeUntil = 0;
  #failing = false;
  #call: { ended: Promise<void>; waited: Promise<void> } | undefined;

  constructor(
    private readonly url: URL,
    private readonly db: Database,
    private readonly logger: Logger,
  ) {}

  /** Gives what a caller is to wait for, if anything. It does not reject. */
  wake(): Promise<void> | undefined {
    if (performance.now() < this.#awakeUntil || this.#closing.signal.aborted) return undefined;
    if (!this.#call) {
      const ended = this.#callUntilHeard().finally(() => (this.#call = undefined));
      this.#call = { ended, waited: Promise.race([ended, sleep(CALLER_WAITS_MS, undefined, { ref: false })]) };
    }
    return this.#failing ? undefined : this.#call.waited;
  }

  /** Lets the try that is under way end, and makes no other. */
  async close(): Promise<void> {
    this.#closing.abort();
    await this.#call?.ended;
  }

  async #callUntilHeard(): Promise<void> {
    const { signal } = this.#closing;
    for (const pauseMs of [...PAUSES_MS, null]) {
      const fault = await this.#try().catch((error) => scrub(messageOf(error)));
      this.#failing = fault !== null;
      if (fault === null) return this.#log.reset();
      if (this.#log.allows())
        this.logger.warn(
          {},
          `Could not call wakeUrl, so a worker that sleeps is taken as lost unless it wakes: ${fault}`,
        );
      if (pauseMs === null || !(await sleep(pauseMs, true, { signal }).catch(() => false))) return;
    }
  }

  /** Resolves to what went wrong, or to null. */
  async #try(): Promise<string | null> {
    this.#secret ??= await this.db.read(readWakeSecret, { alone: "wake secret" });
    // No worker has ever slept.
    if (this.#secret === null) return null;
    const fault = await this.#send(this.#secret);
    if (fault === null) return null;
    this.#secret = null;
    await this.db.write(expectSleepersBack);
    return fault;
  }

  /** The URL may hold a secret and Node's errors name its host, so only codes are told. */
  async #send(secret: string): Promise<string | null> {
    const [sentAt, signal] = [performance.now(), AbortSignal.timeout(TIMEOUT_MS)];
    try {
      const headers = { authorization: `Bearer ${secret}`, "content-length": "0" };
      const response = await sendRequest(this.url, { method: "POST", headers }, signal);
      response.destroy();
      const awakeMs = Number(response.headers[AWAKE_HEADER]);
      if (!(awakeMs > 0))
        return `it answered HTTP ${response.statusCode}. It must lead to /wake of a worker on this database.`;
      // Half, so that the worker is still looking when a write from just before then commits.
      this.#awakeUntil = sentAt + awakeMs / 2;
      return null;
    } catch (error) {
      return signal.aborted
        ? `no answer within ${formatDuration(TIMEOUT_MS)}.`
        : `the request failed (${causeOf(error)}).`;
    }
  }
}

import { UsageError } from "../../../base/errors.js";
import type { Database } from "../../../db/store.js";
import { type MonitorSettings, nearestMonitorName } from "../options.js";
import { MAX_CREATED, OVERFLOW } from "../ping.js";
import { type Handler, observed } from "./observe.js";
import { readWrapping, type Wrapping } from "./options.js";
import { forgetProcessEnd, type Leaver, tellOfProcessEnd } from "./process-end.js";
import { Reporter, type ReporterHost } from "./reporter.js";

/** Who raises the alerts where no watchdog runs. */
export interface Announcer {
  reported(news: { failed: boolean; wentDown: boolean }): void;
  /** Sends the alert of a reported failure without waiting for more. It does not reject. */
  announceNow(): Promise<void>;
}

interface WrapsOptions {
  announcer?: Announcer | null;
  /** Milliseconds since any moment. */
  now?: () => number;
}

/** A warden's wrapped handlers. It does nothing until there is one. */
export class Wraps implements Leaver {
  readonly #reporters = new Map<string, Reporter>();
  readonly #host: ReporterHost;
  readonly #announcer: Announcer | null;
  /** There have been calls since the last try before an exit. Without that, the tries would keep the process alive. */
  #called = false;
  #failed = false;
  #closed = false;

  constructor(
    db: Database,
    settings: MonitorSettings,
    { announcer = null, now = () => performance.now() }: WrapsOptions = {},
  ) {
    this.#announcer = announcer;
    this.#host = {
      db,
      settings,
      now,
      onCalls: () => {
        if (!this.#called) tellOfProcessEnd(this);
        this.#called = true;
      },
      onRecorded: (news) => {
        this.#failed ||= news.failed;
        announcer?.reported(news);
        if (this.#failed || [...this.#reporters.values()].some(({ hasUnsent }) => hasUnsent)) return;
        this.#called = false;
        forgetProcessEnd(this);
      },
    };
  }

  wrap<Fn extends Handler>(given: unknown, fn: Fn, options: unknown): Fn {
    if (typeof given !== "string" || given === "" || typeof fn !== "function") {
      throw new UsageError(
        'monitors.wrap needs a name and the function itself, as in monitors.wrap("nightly-sync", syncAll).',
      );
    }
    const name = nearestMonitorName(given);
    return observed(fn, this.#reporterOf(name, readWrapping(options, name, this.#host.settings)));
  }

  /** Tries once to write all that has happened. It does not reject. */
  async flush(): Promise<void> {
    await Promise.all([...this.#reporters.values()].map((reporter) => reporter.flush()));
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all([...this.#reporters.values()].map((reporter) => reporter.close()));
    forgetProcessEnd(this);
  }

  async beforeExit(): Promise<void> {
    if (!this.#called) return;
    this.#called = false;
    await this.flush();
    await this.#announcer?.announceNow();
  }

  atExit(): void {
    for (const reporter of this.#reporters.values()) reporter.logUnsent("the process ends");
  }

  #reporterOf(name: string, wrapping: Wrapping): Reporter {
    let reporter = this.#reporters.get(name);
    // A name with an id in it must not fill the memory.
    if (!reporter && name !== OVERFLOW && this.#reporters.size >= MAX_CREATED) {
      return this.#reporterOf(OVERFLOW, { ...wrapping, policy: null });
    }
    if (!reporter) {
      reporter = new Reporter(name, wrapping, this.#host);
      this.#reporters.set(name, reporter);
      if (this.#closed) void reporter.close();
    }
    reporter.use(wrapping);
    return reporter;
  }
}

import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { messageOf } from "../base/errors.js";
import type { Logger } from "../base/logger.js";
import { after, Loop } from "../base/loop.js";
import { SEND_TIMEOUT_MS } from "./delivery.js";
import { type Incident, newIncident, repeatGapMs } from "./incident.js";
import { type Circumstances, formatSpan, nextStep } from "./incident-step.js";
import { summaryFor } from "./incident-view.js";
import {
  type Alert,
  buildAlert,
  formatMoment,
  type IncidentAlertType,
  type IncidentDetails,
  noDetails,
} from "./message.js";
import type { AlertSettings, Channel } from "./options.js";
import { routeFor } from "./routes.js";
import { type Destination, type Message, STOP_GRACE_MS, send } from "./sender.js";

interface OutageAlarmOptions {
  settings: AlertSettings;
  channels: ReadonlyMap<string, Channel>;
  logger: Logger;
  /** How long the database must have failed without a break. */
  afterMs: number;
}

/**
 * The rule `database-unreachable`. Its incident takes the same steps as any other, but lives in this process's memory
 * and by this process's clock.
 */
export class OutageAlarm {
  readonly #lines = new Map<string, DirectLine>();
  #outage: (OutageFacts & { incident: Incident }) | undefined;
  #silencedUntil = 0;
  #allowedAt = 0;

  constructor(private readonly options: OutageAlarmOptions) {}

  failed(error: unknown, callStartedAt: number): void {
    const now = Date.now();
    const since = this.#outage?.since ?? callStartedAt;
    const tally = { count: 1, firstAt: since, lastAt: since, classes: [] };
    const incident = this.#outage?.incident ?? { ...newIncident(OUTAGE, since), tally };
    const outage = { host: hostname(), since, error: messageOf(error), incident };
    const isFirst = !this.#outage;
    this.#outage = outage;
    // One call can seem to have failed for any length of time, if this process was frozen during it.
    if (isFirst) return;
    const heldUntil = incident.lastAlert ? 0 : Math.max(since + this.options.afterMs, this.#allowedAt);
    if (now < Math.max(heldUntil, this.#silencedUntil)) return;

    const timings = { ...this.options.settings, groupWaitMs: 0 };
    const step = nextStep(incident, this.#circumstances(), timings, now);
    outage.incident = step.incident;
    if (step.action !== "send") return;
    if (step.type === "incident.opened") this.#allowedAt = now + repeatGapMs(timings);
    const details = describeOutage(outage, now);
    const summary = summaryFor(step.type, incident, details, step.reason, now);
    this.#send(step.type, incident, { ...details, summary }, step.to, now);
  }

  reached(silencedForMs: number): void {
    const [outage, now] = [this.#outage, Date.now()];
    this.#outage = undefined;
    this.#silencedUntil = now + silencedForMs;
    if (!outage?.incident.lastAlert) return;
    const { incident } = outage;
    this.#send("incident.resolved", incident, describeOutageOver(outage, now), incident.course.told, now);
  }

  async stop(): Promise<void> {
    await Promise.all([...this.#lines.values()].map((line) => line.stop()));
  }

  #circumstances(): Circumstances {
    const { tiers } = routeFor(this.options.settings, { rule: OUTAGE.rule, severity: "error", owners: [], queues: [] });
    const failing = [...this.#lines].filter(([, line]) => line.failing).map(([name]) => name);
    return {
      cleared: false,
      lingers: false,
      mustTell: false,
      threshold: 1,
      silence: null,
      cause: null,
      tiers,
      failing,
    };
  }

  #send(type: IncidentAlertType, incident: Incident, details: IncidentDetails, to: string[], now: number): void {
    const { settings, channels, logger } = this.options;
    const alert = buildAlert(type, { ...incident, details }, settings.environment, now);
    logger[type === "incident.resolved" ? "info" : "warn"]({ type, rule: OUTAGE.rule }, alert.data.summary);
    for (const [name, channel] of channels) {
      if (!to.includes(name)) continue;
      const line = this.#lines.get(name) ?? new DirectLine({ name, channel, logger });
      this.#lines.set(name, line);
      line.add(alert);
    }
  }
}

/** The latest are kept, since they say how things stand. */
const MAX_WAITING = 20;

/** Delivers to one channel from memory, in order and with retries. It is for alerts that cannot be stored. */
export class DirectLine {
  readonly #stopped = new AbortController();
  readonly #destination: Destination;
  readonly #loop: Loop;
  readonly #waiting: Message[] = [];
  #nextAt = 0;
  failing = false;

  constructor(destination: Omit<Destination, "stopped">) {
    this.#destination = { ...destination, stopped: this.#stopped.signal };
    const { name, logger } = destination;
    this.#loop = new Loop({ task: `deliver alerts to "${name}"`, logger, runOnce: () => this.#deliverOne() });
  }

  add(alert: Alert): void {
    this.#waiting.push({ alert, messageId: `msg_${randomUUID()}`, failures: 0 });
    // The first may be under way.
    if (this.#waiting.length > MAX_WAITING) this.#waiting.splice(1, 1);
    this.#loop.wake();
  }

  async stop(): Promise<void> {
    const cancel = after(STOP_GRACE_MS, () => this.#stopped.abort());
    await this.#loop.stop();
    cancel();
    const { name, logger } = this.#destination;
    for (const { alert } of this.#waiting.splice(0)) {
      logger.error(
        { channel: name, type: alert.type },
        `Stopped before "${name}" got this alert: ${alert.data.summary}`,
      );
    }
  }

  async #deliverOne(): Promise<number> {
    const [message] = this.#waiting;
    if (!message) return Number.POSITIVE_INFINITY;
    if (performance.now() < this.#nextAt) return this.#nextAt - performance.now();
    const outcome = await send(this.#destination, message, SEND_TIMEOUT_MS);
    this.failing = outcome.result === "failed" && outcome.failing;
    if (outcome.result === "sent") this.#waiting.shift();
    if (outcome.result === "failed") {
      message.failures++;
      this.#nextAt = performance.now() + outcome.waitMs;
    }
    return 0;
  }
}

export const OUTAGE = { id: "database", rule: "database-unreachable", subject: "database" } as const;

export interface OutageFacts {
  /** The host of the process that reports it. */
  host: string;
  since: number;
  error: string;
}

export function describeOutage({ host, since, error }: OutageFacts, now: number): IncidentDetails {
  return {
    ...noDetails,
    summary:
      `The job database cannot be used from ${host} since ${formatMoment(since, now)}. ` +
      "No job starts or finishes there, enqueues may fail, and other alerts cannot be raised.",
    severity: "error",
    topError: error,
    lastError: error,
    firstAction:
      "Check that the database is up, has disk space and free connections, and can be reached from that host. " +
      "To test it, run there: jobwarden status",
    systemAction: "Keeps trying to reach it. Stored jobs are kept, and work goes on by itself once it is back.",
  };
}

export function describeOutageOver(facts: OutageFacts, now: number): IncidentDetails {
  return {
    ...describeOutage(facts, now),
    summary: `The job database can be used from ${facts.host} again, after ${formatSpan(now - facts.since)}.`,
    firstAction: "Check whether your application lost an enqueue meanwhile. For the jobs, run: jobwarden status",
    systemAction: "Went back to work.",
  };
}

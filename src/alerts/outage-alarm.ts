import { hostname } from "node:os";
import { messageOf } from "../base/errors.js";
import type { Logger } from "../base/logger.js";
import { describeOutage, describeOutageOver, OUTAGE, type OutageFacts } from "./database-unreachable.js";
import { DirectLine } from "./direct-line.js";
import { type Incident, newIncident, repeatGapMs } from "./incident.js";
import { type Circumstances, nextStep } from "./incident-step.js";
import { summaryFor } from "./incident-wording.js";
import { buildAlert, type IncidentAlertType, type IncidentDetails } from "./message.js";
import type { AlertSettings, Channel } from "./options.js";
import { routeFor } from "./routes.js";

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

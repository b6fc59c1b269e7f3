import { hostname } from "node:os";
import { messageOf } from "../base/errors.js";
import { type Incident, newIncident, repeatGapMs } from "./incident.js";
import { type Circumstances, formatSpan, nextStep } from "./incident-step.js";
import { summaryFor } from "./incident-view.js";
import { buildAlert, formatMoment, type IncidentAlertType, type IncidentDetails, noDetails } from "./message.js";
import type { AlertSettings } from "./options.js";
import { routeFor } from "./routes.js";
import { type Destination, FallbackSender } from "./sender.js";
import { type AlertingSettings, localSettings } from "./settings.js";

export const OUTAGE = { id: "database", rule: "database-unreachable", subject: "database" } as const;

/**
 * The rule `database-unreachable`. Its incident takes the same steps as any other, but lives in this process's memory
 * and by this process's clock.
 */
export class OutageAlarm {
  readonly #alerts: AlertSettings;
  readonly #senders: FallbackSender[];
  #incident: Incident | undefined;
  #lastError = "";
  #silencedUntil = 0;
  #allowedAt = 0;

  constructor(
    private readonly settings: AlertingSettings,
    destinations: readonly Destination[],
  ) {
    // No link to the dashboard, which has no page for an incident that is not stored.
    this.#alerts = { ...localSettings(settings), groupWaitMs: 0, dashboardUrl: null };
    this.#senders = destinations.map((to) => new FallbackSender(to));
  }

  failed(error: unknown, callStartedAt: number): void {
    const [incident, now] = [this.#incident, Date.now()];
    this.#lastError = messageOf(error);
    if (!incident) {
      const tally = { count: 1, firstAt: callStartedAt, lastAt: callStartedAt, classes: [] };
      this.#incident = { ...newIncident(OUTAGE, callStartedAt), tally };
      // One call can seem to have failed for any length of time, if this process was frozen during it.
      return;
    }
    const since = incident.tally.firstAt;
    const heldUntil = incident.lastAlert ? 0 : Math.max(since + this.settings.workerTimeoutMs, this.#allowedAt);
    if (now < Math.max(heldUntil, this.#silencedUntil)) return;

    const step = nextStep(incident, this.#circumstances(), this.#alerts, now);
    this.#incident = step.incident;
    if (step.action !== "send") return;
    if (step.type === "incident.opened") this.#allowedAt = now + repeatGapMs(this.#alerts);
    const details = describeOutage(since, this.#lastError, now);
    const summary = summaryFor(step.type, incident, details, step.reason, now);
    this.#send(step.type, incident, { ...details, summary }, step.to, now);
  }

  reached(silencedForMs: number): void {
    const [incident, now] = [this.#incident, Date.now()];
    this.#incident = undefined;
    this.#silencedUntil = now + silencedForMs;
    if (!incident?.lastAlert) return;
    const details = describeOutageOver(incident.tally.firstAt, this.#lastError, now);
    this.#send("incident.resolved", incident, details, incident.course.told, now);
  }

  async stop(): Promise<void> {
    await Promise.all(this.#senders.map((sender) => sender.stop()));
  }

  #circumstances(): Circumstances {
    const { tiers } = routeFor(this.#alerts, { rule: OUTAGE.rule, severity: "error", owners: [], queues: [] });
    const failing = this.#senders.filter((sender) => sender.failing).map(({ to }) => to.name);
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
    const alert = buildAlert(type, { ...incident, details }, this.#alerts, now);
    const level = type === "incident.resolved" ? "info" : "warn";
    this.settings.logger[level]({ type, rule: OUTAGE.rule }, alert.data.summary);
    for (const sender of this.#senders) if (to.includes(sender.to.name)) sender.add(alert);
  }
}

function describeOutage(since: number, error: string, now: number): IncidentDetails {
  return {
    ...noDetails,
    summary:
      `The job database cannot be used from ${hostname()} since ${formatMoment(since, now)}. ` +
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

function describeOutageOver(since: number, error: string, now: number): IncidentDetails {
  return {
    ...describeOutage(since, error, now),
    summary: `The job database can be used from ${hostname()} again, after ${formatSpan(now - since)}.`,
    firstAction: "Check whether your application lost an enqueue meanwhile. For the jobs, run: jobwarden status",
    systemAction: "Went back to work.",
  };
}

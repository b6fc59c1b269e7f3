import { type Alert, buildAlert } from "../core/alert-message.js";
import type { AlertSettings } from "../core/alert-settings.js";
import { decideIncident, describeWorsening } from "../core/incident.js";
import { insertIncident, openIncidents, saveIncident } from "../store/incidents.js";
import { addToOutbox } from "../store/outbox.js";
import { databaseTime, type Work } from "../store/work.js";
import { batchIncomplete } from "./rules/batch-incomplete.js";
import { breakerOpen } from "./rules/breaker-open.js";
import { deadLetters } from "./rules/dead-letters.js";
import { missedRun } from "./rules/missed-run.js";
import { monitorDown } from "./rules/monitor-down.js";
import { queueFull } from "./rules/queue-full.js";
import type { Rule, Sighting } from "./rules/rule.js";
import { slow, stuck, workerLost } from "./rules/setbacks.js";

export const rules: readonly Rule[] = [
  monitorDown,
  workerLost,
  stuck,
  slow,
  deadLetters,
  missedRun,
  breakerOpen,
  queueFull,
  batchIncomplete,
];

export interface Checked {
  alerts: Alert[];
  /** The wait until a check has more to do, as far as this one knows; Infinity for none. */
  nextInMs: number;
}

interface Advanced {
  alert?: Alert;
  dueAt?: number;
}

/** Runs in the transaction that holds the turn, so an incident's change and its messages commit together. */
export function* checkRules(settings: AlertSettings): Work<Checked> {
  const now = yield* databaseTime();
  const incidents = yield* openIncidents();
  const checked: Checked = { alerts: [], nextInMs: Number.POSITIVE_INFINITY };
  for (const rule of rules) {
    const { sightings, more } = yield* rule.look(
      incidents.filter((incident) => incident.rule === rule.name),
      (subject) => insertIncident(rule.name, subject, now),
      settings,
      now,
    );
    if (more) checked.nextInMs = 0;
    for (const sighting of sightings) {
      const { alert, dueAt } = yield* advance(rule, sighting, settings, now);
      if (dueAt !== undefined) checked.nextInMs = Math.min(checked.nextInMs, dueAt - now);
      if (!alert) continue;
      yield* addToOutbox(alert, settings.channels);
      checked.alerts.push(alert);
    }
  }
  return checked;
}

function* advance(rule: Rule, sighting: Sighting, settings: AlertSettings, now: number): Work<Advanced> {
  const { incident: before, tally, cleared, mustTell } = sighting;
  const incident = { ...before, tally };
  const step = decideIncident({ ...incident, mustTell }, cleared, settings, now);
  const changed = JSON.stringify(tally) !== JSON.stringify(before.tally);

  // Describing reads the subject's jobs, so it is done only for a new failure or a message.
  const fresh = changed || step.action === "alert" ? yield* rule.describe(incident, now) : null;
  const details = fresh ?? before.details;
  if (!details) throw new Error(`The rule "${rule.name}" opened an incident that it cannot describe.`);

  if (step.action === "resolve") {
    const resolved = { ...incident, newsAt: null, details: yield* rule.describeEnd(incident, details) };
    yield* saveIncident(resolved, now);
    return step.announce ? { alert: buildAlert("incident.resolved", resolved, settings.environment, now) } : {};
  }

  if (step.action === "alert" && fresh) {
    const lastAlert = { type: step.type, at: now, count: tally.count, classes: tally.classes };
    yield* saveIncident({ ...incident, details, newsAt: null, lastAlert }, null);
    const summary = before.lastAlert
      ? `${fresh.summary} ${describeWorsening(tally, before.lastAlert, rule.newClassLabel)}`
      : fresh.summary;
    return { alert: buildAlert(step.type, { ...incident, details: { ...fresh, summary } }, settings.environment, now) };
  }

  const newsAt = step.action === "none" ? null : step.newsAt;
  if (changed || newsAt !== before.newsAt) yield* saveIncident({ ...incident, details, newsAt }, null);
  return step.action === "wait" ? { dueAt: step.dueAt } : {};
}

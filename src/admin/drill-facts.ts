import { localSettings, publishedSettings } from "../alerts/settings.js";
import type { Settings } from "../client/config.js";
import { drillQueue, drillRules } from "../core/drill.js";
import type { DrillFacts } from "../core/drill-stages.js";
import { ruleValuesFor } from "../core/rule-options.js";
import { findSilence } from "../core/silence.js";
import { countProcesses, drillIncidentIds, findDrillJobs, readDrillMessages } from "../store/drills.js";
import { readIncidents } from "../store/incidents.js";
import { readJobViews } from "../store/job-views.js";
import { readSchedule } from "../store/schedules.js";
import { readSilences } from "../store/silences.js";
import type { Work } from "../store/work.js";
import type { Fault } from "./drill-fault.js";
import { readWatch } from "./watch.js";

/** Goes by the published settings, since those are what the running processes use. */
export function* readDrillFacts({ kind, name }: Fault, settings: Settings): Work<DrillFacts> {
  const watch = yield* readWatch(settings);
  const { groupWaitMs, rules } = (yield* publishedSettings()) ?? localSettings(null);
  const rule = drillRules[kind];
  const switchable = rule === "stuck" || rule === "worker-lost";
  const [found] = yield* findDrillJobs(name);
  const [job] = found ? yield* readJobViews([found.id]) : [];
  const incidents = yield* readIncidents(yield* drillIncidentIds(name));
  const incident = incidents.findLast((each) => each.rule === rule) ?? null;
  const missed = kind === "missed" && (yield* readSchedule(name))?.totals.missed;
  return {
    ...watch,
    ...(yield* countProcesses()),
    kind,
    name,
    job: found && job ? { ...job, enqueuedAt: found.createdAt } : null,
    missedAt: missed ? (incident?.openedAt ?? watch.now) : null,
    incident,
    messages: incident ? yield* readDrillMessages(incident.id) : [],
    groupWaitMs,
    ruleEnabled: !switchable || ruleValuesFor(rules[rule], { name, queue: drillQueue }).enabled,
    silence: incident && findSilence(incident, yield* readSilences()),
  };
}

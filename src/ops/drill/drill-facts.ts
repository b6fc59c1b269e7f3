import { readJobViews } from "../../admin/inspect/job-views.js";
import { readIncidents } from "../../alerts/queries.js";
import { ruleValuesFor } from "../../alerts/rule-options.js";
import { localSettings, publishedSettings } from "../../alerts/settings.js";
import { findSilence } from "../../alerts/silence.js";
import { readSilences } from "../../alerts/silences-store.js";
import { readWatch } from "../../alerts/watch.js";
import type { Settings } from "../../app/config.js";
import type { Work } from "../../db/work.js";
import { readSchedule } from "../../features/schedules/queries.js";
import { drillQueue, drillRules } from "./drill.js";
import type { Fault } from "./fault.js";
import { countProcesses, drillIncidentIds, findDrillJobs, readDrillMessages } from "./queries.js";
import type { DrillFacts } from "./stages.js";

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

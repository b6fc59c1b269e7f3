import type { Tally } from "../../alerts/incident.js";
import { anyIncidentOpen } from "../../alerts/queries.js";
import type { Rule, Sighting } from "../../alerts/rule.js";
import { join } from "../../db/sql.js";
import { advance } from "./policy.js";
import { anyMonitorDue, lockDueMonitors, readMonitorsNamed, saveMonitor } from "./queries.js";
import { describeDownMonitor, describeMonitorEnd } from "./wording.js";

const BATCH = 100;

/** One incident for each monitor, from its first failure or miss until its next success. */
export const monitorDown: Rule = {
  name: "monitor-down",
  newClassLabel: "New cause",
  precondition: join([anyMonitorDue, anyIncidentOpen("monitor-down")], " or "),

  *look(given, open, _settings, now) {
    const incidents = new Map(given.map((incident) => [incident.subject, incident]));
    const news = new Map<string, Tally>();
    const due = yield* lockDueMonitors(BATCH);
    for (const monitor of due) {
      const { name } = monitor;
      const { state, events } = advance(monitor.state, monitor.policy, now);
      yield* saveMonitor({ ...monitor, state: { ...state, news: null } }, events);
      if (!state.news) continue;
      news.set(name, state.news);
      if (!incidents.has(name)) incidents.set(name, yield* open(name));
    }
    if (incidents.size === 0) return { sightings: [], more: due.length === BATCH };

    const states = new Map((yield* readMonitorsNamed([...incidents.keys()])).map(({ name, state }) => [name, state]));
    const sightings = [...incidents].map(([name, incident]): Sighting => {
      const state = states.get(name);
      return {
        incident,
        tally: together(incident.tally, news.get(name)),
        cleared: !state || (state.downSince === null && state.news === null),
        // A success does not undo the run that failed. Whoever pauses or removes a monitor knows of it.
        mustTell: state !== undefined && state.lastTrouble !== null && state.pause === null,
      };
    });
    return { sightings, more: due.length === BATCH };
  },

  *describe({ subject, tally }, now) {
    const [monitor] = yield* readMonitorsNamed([subject]);
    return monitor ? describeDownMonitor(monitor, tally, now) : null;
  },

  *describeEnd({ subject }, before) {
    const [monitor] = yield* readMonitorsNamed([subject]);
    return describeMonitorEnd(subject, before, monitor?.state ?? null);
  },
};

function together(tally: Tally, news: Tally | undefined): Tally {
  if (!news) return tally;
  return {
    count: tally.count + news.count,
    firstAt: Math.min(tally.firstAt, news.firstAt),
    lastAt: Math.max(tally.lastAt, news.lastAt),
    classes: [...new Set([...tally.classes, ...news.classes])],
  };
}

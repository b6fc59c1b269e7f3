import { type Author, readAuthor } from "../admin/actions/attribution.js";
import { insertAuditEntry } from "../admin/actions/audit.js";
import { readLimit } from "../admin/actions/selection.js";
import type { Settings } from "../app/config.js";
import { rules } from "../app/rules.js";
import { UsageError } from "../base/errors.js";
import { readAfter, toId } from "../base/ids.js";
import { readFlag, readOptions } from "../base/options.js";
import type { Database } from "../db/store.js";
import { databaseTime, type Work } from "../db/work.js";
import { readIncidentMessages } from "./alert-messages.js";
import type { Incidents } from "./api.js";
import { alertAbout, dispatch } from "./dispatch.js";
import { readIncidentId, requireIncident } from "./find-incident.js";
import { type IncidentReport, incidentView, type StoredIncident } from "./incident-view.js";
import { describeManualEnd } from "./incident-wording.js";
import type { AlertSettings } from "./options.js";
import { listIncidents, readIncidents, saveIncident } from "./queries.js";
import { localSettings, publishedSettings } from "./settings.js";
import { silence, unsilence } from "./silences.js";
import { readSilences } from "./silences-store.js";

type Change = (incident: StoredIncident, author: Author, alerts: AlertSettings) => Work<void>;

export function createIncidents(db: Database, settings: Settings): Incidents {
  // The published settings come first: a web process often has a config without the workers' channels.
  function* alertSettings(): Work<AlertSettings> {
    return (
      (yield* publishedSettings()) ?? localSettings({ config: settings.alerts, environment: settings.environment })
    );
  }

  async function steer(call: string, given: unknown, options: unknown, change: Change): Promise<IncidentReport> {
    const id = readIncidentId(given, `${call}: the id`);
    const author = readAuthor(options, call);
    return await db.write(function* () {
      const alerts = yield* alertSettings();
      yield* change(yield* requireIncident(id), author, alerts);
      return yield* report(yield* requireIncident(id), alerts);
    });
  }

  return {
    async list(options) {
      const given = readOptions(options, "incidents.list", ["open", "after", "limit"]);
      const filter = {
        open: readFlag(given.open, "incidents.list: open"),
        after: readAfter(given.after, "incidents.list"),
        limit: readLimit(given.limit, "incidents.list"),
      };
      return await db.read(() => listIncidents(filter));
    },
    async get(given) {
      const id = toId(given);
      if (id === null) return null;
      return await db.read(function* () {
        const [incident] = yield* readIncidents([id]);
        return incident ? yield* report(incident, yield* alertSettings()) : null;
      });
    },
    ack: (id, options) => steer("incidents.ack", id, options, acknowledge),
    resolve: (id, options) => steer("incidents.resolve", id, options, resolve),
    silence: (options) => silence(db, options),
    silences: () => db.read(readSilences),
    unsilence: (id, options) => unsilence(db, id, options),
  };
}

/** The next check tells the channels, since it knows whether the first alert has gone out. */
function* acknowledge(incident: StoredIncident, author: Author): Work<void> {
  const { id, tally, lastAlert } = incident;
  if (incident.resolvedAt !== null) throw new UsageError(`Incident ${id} is resolved, so it needs no acknowledgement.`);
  if (incident.acknowledgement) return;
  const at = yield* databaseTime();
  // A class that no alert has named yet is not what this person has taken on.
  const acknowledgement = { at, by: author.actor, reason: author.reason, classes: (lastAlert ?? tally).classes };
  yield* saveIncident({ ...incident, acknowledgement, dueAt: at });
  yield* audit("acknowledge", incident, author);
}

function* resolve(incident: StoredIncident, author: Author, alerts: AlertSettings): Work<void> {
  if (incident.resolvedAt !== null) return;
  const at = yield* databaseTime();
  const by = { at, by: author.actor, reason: author.reason };
  // Its words would claim that the trouble is over, but the rule must let go of what it keeps for the incident.
  const rule = rules.find(({ name }) => name === incident.rule);
  if (rule) yield* rule.describeEnd(incident, incident.details);
  const details = describeManualEnd(incident.rule, incident.details, by);
  const resolved = { ...incident, newsAt: null, dueAt: null, details };
  yield* saveIncident(resolved, { at, by });
  yield* dispatch(alertAbout("incident.resolved", resolved, alerts, at), incident.course.told, alerts);
  yield* audit("resolve", incident, author);
}

function* report(incident: StoredIncident, alerts: AlertSettings): Work<IncidentReport> {
  return {
    ...alertAbout("incident.opened", incident, alerts, incident.openedAt).data,
    ...incidentView(incident, yield* readSilences()),
    messages: yield* readIncidentMessages(incident.id),
  };
}

function audit(action: string, { id, rule, subject }: StoredIncident, author: Author): Work<string> {
  return insertAuditEntry({ action, ...author, subject: `incident ${id}`, detail: `${rule}: ${subject}` });
}

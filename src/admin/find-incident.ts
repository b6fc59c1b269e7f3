import { UsageError } from "../core/errors.js";
import { toId } from "../core/ids.js";
import type { StoredIncident } from "../core/incident-view.js";
import { command } from "../core/phrases.js";
import { OUTAGE } from "../core/rules/database-unreachable.js";
import { readIncidents } from "../store/incidents.js";
import type { Work } from "../store/work.js";
import { readDigits } from "./selection.js";

export function readIncidentId(value: unknown, what: string): string {
  if (value !== OUTAGE.id) return readDigits(value, what);
  throw new UsageError(`A ${OUTAGE.rule} incident is not stored. It resolves by itself once the database is back.`);
}

/** Locks it. */
export function* requireIncident(id: string): Work<StoredIncident> {
  const [incident] = toId(id) === null ? [] : yield* readIncidents([id], { lock: true });
  if (!incident) throw unknownIncident(id);
  return incident;
}

export function unknownIncident(id: string): UsageError {
  return new UsageError(`There is no incident ${id}. Find its id with ${command("incidents", "list")}.`);
}

import { readDigits } from "../admin/actions/selection.js";
import { UsageError } from "../base/errors.js";
import { toId } from "../base/ids.js";
import { command } from "../base/phrases.js";
import type { Work } from "../db/work.js";
import { OUTAGE } from "./database-unreachable.js";
import type { StoredIncident } from "./incident-view.js";
import { readIncidents } from "./queries.js";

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

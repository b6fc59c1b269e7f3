import type { IncidentDetails, RuleName } from "../core/alert-message.js";
import type { Incident, IncidentView, LastAlert, Tally } from "../core/incident.js";
import { isoTime, isoTimeOrNull } from "../core/phrases.js";
import { allOf, type Sql, sql } from "./sql.js";
import { only, rows, run, type Work } from "./work.js";

interface IncidentRow {
  id: string;
  rule: RuleName;
  subject: string;
  openedAt: number;
  announcedAt: number | null;
  resolvedAt: number | null;
  newsAt: number | null;
  tally: string;
  lastAlert: string | null;
  details: string;
}

const columns = sql`cast(i.id as text) as id, rule, subject, opened_at, announced_at, resolved_at, news_at, tally,
  last_alert, details`;

/** True while some incident has an alert that waits for its time. */
export const newsWaits = sql`exists (select 1 from jobwarden.incidents where resolved_at is null and news_at is not null)`;

export function anyIncidentOpen(rule: RuleName): Sql {
  return sql`exists (select 1 from jobwarden.incidents where resolved_at is null and rule = ${rule})`;
}

/** Newest first. With `open`, resolved ones are left out. */
export function* listIncidents({ open, limit }: { open?: boolean; limit: number }): Work<IncidentView[]> {
  const found = yield* rows<IncidentRow>(sql`
    select ${columns} from jobwarden.incidents i where ${allOf(open && sql`resolved_at is null`)}
    order by i.id desc limit ${limit}`);
  return found.map(toView);
}

export function* openIncidents(): Work<Incident[]> {
  const found = yield* rows<IncidentRow>(sql`select ${columns} from jobwarden.incidents i where resolved_at is null`);
  return found.map(({ id, rule, subject, newsAt, tally, lastAlert, details }) => ({
    id,
    rule,
    subject,
    newsAt,
    tally: JSON.parse(tally) as Tally,
    lastAlert: lastAlert === null ? null : (JSON.parse(lastAlert) as LastAlert),
    details: JSON.parse(details) as IncidentDetails,
  }));
}

/** The incident has no failures and no details yet. The same transaction must save it with both. */
export function* insertIncident(rule: RuleName, subject: string, now: number): Work<Incident> {
  const tally: Tally = { count: 0, firstAt: now, lastAt: 0, classes: [] };
  const { id } = yield* only<{ id: string }>(sql`
    insert into jobwarden.incidents (rule, subject, opened_at, tally)
    values (${rule}, ${subject}, ${now}, ${JSON.stringify(tally)}) returning cast(id as text) as id`);
  return { id, rule, subject, tally, newsAt: null, lastAlert: null, details: null };
}

export function* saveIncident(incident: Incident, resolvedAt: number | null): Work<void> {
  const { id, tally, newsAt, lastAlert, details } = incident;
  yield* run(sql`
    update jobwarden.incidents set tally = ${JSON.stringify(tally)}, details = ${JSON.stringify(details)},
      news_at = ${newsAt}, last_alert = ${lastAlert && JSON.stringify(lastAlert)},
      announced_at = coalesce(announced_at, ${lastAlert?.at ?? null}), resolved_at = ${resolvedAt}
    where id = cast(${id} as bigint)`);
}

function toView(row: IncidentRow): IncidentView {
  const { count, firstAt } = JSON.parse(row.tally) as Tally;
  const { severity, summary, feature, topError, owner, firstAction } = JSON.parse(row.details) as IncidentDetails;
  return {
    id: row.id,
    rule: row.rule,
    subject: row.subject,
    state: row.resolvedAt === null ? "open" : "resolved",
    severity,
    summary,
    count,
    firstAt: isoTime(firstAt),
    openedAt: isoTime(row.openedAt),
    announcedAt: isoTimeOrNull(row.announcedAt),
    resolvedAt: isoTimeOrNull(row.resolvedAt),
    feature,
    topError,
    owner,
    firstAction,
  };
}

import { isoTime } from "../base/phrases.js";
import { type Sql, sql } from "../db/sql.js";
import { first, only, rows, type Work } from "../db/work.js";
import type { SilenceTarget, SilenceView } from "./silence.js";

type SilenceRow = Omit<SilenceView, "since" | "until" | "by"> & { since: number; endsAt: number; actor: string };

const columns = sql`cast(id as text) as id, cast(incident_id as text) as incident, rule, subject, since, ends_at, actor, reason`;

/** Those in force, the first to end first. */
export function* readSilences(): Work<SilenceView[]> {
  const found = yield* rows<SilenceRow>(sql`
    select ${columns} from jobwarden.silences s where ends_at > jobwarden.now() order by ends_at, s.id`);
  return found.map(toView);
}

/** How long the silences in force go on covering an incident that has no row; 0 if none does. */
export function silencedForMs({ rule, subject }: { rule: string; subject: string }): Sql {
  return sql`coalesce((
    select max(ends_at) - jobwarden.now() from jobwarden.silences
    where ends_at > jobwarden.now() and incident_id is null
      and coalesce(rule, ${rule}) = ${rule} and coalesce(subject, ${subject}) = ${subject}), 0)`;
}

export function* insertSilence(
  { incident, rule, subject }: SilenceTarget,
  forMs: number,
  { actor, reason }: { actor: string; reason: string },
): Work<SilenceView> {
  return toView(
    yield* only<SilenceRow>(sql`
      insert into jobwarden.silences (incident_id, rule, subject, since, ends_at, actor, reason)
      values (cast(${incident} as bigint), ${rule}, ${subject}, jobwarden.now(), jobwarden.now() + ${forMs}, ${actor}, ${reason})
      returning ${columns}`),
  );
}

/** Undefined if no such silence is in force. */
export function* liftSilence(id: string): Work<SilenceView | undefined> {
  const row = yield* first<SilenceRow>(sql`
    update jobwarden.silences set ends_at = jobwarden.now()
    where id = cast(${id} as bigint) and ends_at > jobwarden.now() returning ${columns}`);
  return row && toView(row);
}

function toView({ id, incident, rule, subject, since, endsAt, actor, reason }: SilenceRow): SilenceView {
  return { id, incident, rule, subject, since: isoTime(since), until: isoTime(endsAt), by: actor, reason };
}

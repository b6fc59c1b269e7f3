import { DAY } from "../../base/duration.js";
import { type Sql, sql } from "../../db/sql.js";
import { databaseTime, first, rows, type Work } from "../../db/work.js";
import type { Definition } from "../job/definitions.js";
import type { WorkerRow } from "./workers.js";

// Who declares a name, and what became of its publisher. Schedules and monitors retire themselves by these answers.
// Whatever is retired can no longer raise an alert. So where a deploy cannot be told from a crash, or from another
// service's restart, nothing is retired.

/** A process's record is kept for this long after its end. */
const RECORD_KEPT_MS = DAY;

/** A definition, with the process that published it. */
export interface Declaration<Body = unknown> {
  name: string;
  body: Body;
  publisher: Pick<WorkerRow, "id" | "role">;
  /** When its publisher started. */
  declaredAt: number;
  /** See `isLive`. */
  live: boolean;
}

interface Fate {
  /** Null once its record is pruned. */
  role: WorkerRow["role"] | null;
  /** A process replaces it if it started after this: none while it is live, and any once it has stopped cleanly. */
  replacedAfter: number;
}

/**
 * The process has neither stopped nor been declared lost, though its lease may have run out. After an outage of the
 * database every lease has, and the first process back must not retire what the others declare.
 */
export function isLive(publisher: Sql): Sql {
  return sql`exists (select 1 from jobwarden.workers w where w.id = ${publisher} and w.state = 'live')`;
}

/** Oldest first. `condition` is about a row `d` of `definitions` and its publisher, a row `w` of `workers`. */
export function* readDeclarations<Body>(kind: Definition["kind"], condition = sql`true`): Work<Declaration<Body>[]> {
  type Row = Pick<Declaration<string>, "name" | "body" | "declaredAt"> & Pick<WorkerRow, "id" | "role" | "state">;
  const found = yield* rows<Row>(sql`
    select d.name, d.body, d.published_at as declared_at, w.id, w.role, w.state
    from jobwarden.definitions d join jobwarden.workers w on w.id = d.publisher
    where d.kind = ${kind} and ${condition} order by d.published_at, d.publisher desc`);
  return found.map(({ name, body, declaredAt, state, ...publisher }) => ({
    name,
    body: JSON.parse(body) as Body,
    publisher,
    declaredAt,
    live: state === "live",
  }));
}

export function* readFate(publisher: string): Work<Fate> {
  const found = yield* first<Pick<WorkerRow, "role" | "state" | "renewedAt">>(
    sql`select role, state, renewed_at from jobwarden.workers where id = ${publisher}`,
  );
  if (!found) return { role: null, replacedAfter: (yield* databaseTime()) - RECORD_KEPT_MS };
  // A lost one was last seen at its last renewal. Its `ended_at` is only when the loss was noticed.
  const byState = { live: Number.POSITIVE_INFINITY, stopped: Number.NEGATIVE_INFINITY, lost: found.renewedAt };
  return { role: found.role, replacedAfter: byState[found.state] };
}

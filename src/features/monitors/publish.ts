import { randomUUID } from "node:crypto";
import { insertAuditEntry, type NewAuditEntry } from "../../admin/actions/audit.js";
import { describeCadence } from "../../base/cadence.js";
import { formatDuration } from "../../base/duration.js";
import { inTexts, type Sql, sql } from "../../db/sql.js";
import { first, only, rows, type Work } from "../../db/work.js";
import type { Predecessor, Role, Successor } from "../../engine/recover/retirement.js";
import { lastSeenAt, leaseHolds } from "../../engine/recover/workers.js";
import type { MonitorOrigin, MonitorPolicy } from "./options.js";
import { advance, newState, retired, returned, underNewPolicy } from "./policy.js";
import { lockMonitor, saveMonitor } from "./queries.js";
import type { Monitor } from "./view.js";

type Author = Pick<NewAuditEntry, "actor" | "reason">;

export const CONFIG: Author = { actor: "config", reason: null };

export type WantedMonitor = Omit<Monitor, "uuid" | "state" | "retiredAt"> & {
  /** Null keeps the one that it has. */
  uuid: string | null;
};

/** Adds a monitor or changes its definition, and leaves its pause and its history alone. Call `lockMonitorList` first. */
export function* defineMonitor(wanted: WantedMonitor, author: Author, now: number): Work<Monitor> {
  const { name, policy } = wanted;
  const stored = yield* lockMonitor({ name });
  const uuid = wanted.uuid ?? stored?.uuid ?? randomUUID();
  if (wanted.uuid !== null && uuid !== stored?.uuid) yield* freeUuid(uuid, name, author);

  const active = stored?.retiredAt === null ? stored : undefined;
  const moved = stored && advance(active?.state ?? returned(stored.state, stored.policy, now), stored.policy, now);
  const state = moved ? underNewPolicy(moved.state, stored.policy, policy, now) : newState(policy, now);
  const monitor = { ...wanted, uuid, state, retiredAt: null };
  yield* saveMonitor(monitor, moved?.events);

  const newUuid = active !== undefined && active.uuid !== uuid;
  if (newUuid || JSON.stringify(active?.policy) !== JSON.stringify(policy)) {
    const detail = `${describeCadence(policy.cadence)}, grace ${formatDuration(policy.graceMs)}${newUuid ? ", new uuid" : ""}`;
    yield* auditMonitor(active ? "change" : "add", name, author, detail);
  }
  return monitor;
}

/** A monitor that is renamed in its config takes its uuid along, while its old name may still be declared. */
function* freeUuid(uuid: string, taker: string, author: Author): Work<void> {
  const holder = yield* lockMonitor({ uuid });
  if (!holder) return;
  yield* saveMonitor({ ...holder, uuid: randomUUID() });
  if (holder.retiredAt === null) yield* auditMonitor("change", holder.name, author, `its uuid went to ${taker}`);
}

export function* retireMonitor(monitor: Monitor, now: number): Work<void> {
  const { state, events } = advance(monitor.state, monitor.policy, now);
  yield* saveMonitor({ ...monitor, state: retired(state), retiredAt: now }, events);
  yield* auditMonitor("retire", monitor.name, CONFIG, "it is no longer in the config");
}

export function* auditMonitor(action: string, name: string, author: Author, detail: string | null): Work<void> {
  yield* insertAuditEntry({ action, ...author, subject: `monitor ${name}`, detail });
}

export interface Declaration {
  name: string;
  policy: MonitorPolicy;
  origin: MonitorOrigin;
  /** When its publisher started. */
  declaredAt: number;
  /** The publisher has neither stopped nor been declared lost, though its lease may have run out. */
  live: boolean;
}

function* select(condition: Sql): Work<Declaration[]> {
  const found = yield* rows<{
    name: string;
    body: string;
    publishedAt: number;
    id: string;
    role: Role;
    state: string;
  }>(sql`
    select d.name, d.body, d.published_at, w.id, w.role, w.state
    from jobwarden.definitions d join jobwarden.workers w on w.id = d.publisher
    where d.kind = 'monitor' and ${condition} order by d.published_at, d.publisher desc`);
  return found.map(({ name, body, publishedAt, id, role, state }) => {
    const { policy, origin } = JSON.parse(body) as Pick<Declaration, "policy" | "origin">;
    const live = state === "live";
    return { name, policy, origin: { ...origin, publisher: { id, role } }, declaredAt: publishedAt, live };
  });
}

/** Those of ended processes too, oldest first. */
export function readDeclarations(): Work<Declaration[]> {
  return select(sql`true`);
}

/** The monitors that live processes declare, each as the one that started last has it. */
export function* readDeclaredMonitors(): Work<Map<string, Declaration>> {
  return new Map((yield* select(leaseHolds)).map((declaration) => [declaration.name, declaration]));
}

export function* readFate(publisher: string): Work<Pick<Predecessor, "state" | "lastSeenAt">> {
  const found = yield* first<Pick<Predecessor, "state" | "lastSeenAt">>(
    sql`select w.state, ${lastSeenAt} as last_seen_at from jobwarden.workers w where w.id = ${publisher}`,
  );
  return found ?? { state: null, lastSeenAt: null };
}

/** The live processes whose config shares a job or a monitor with this one. Any other is another service's. */
export function readSameService({ jobs, monitors }: MonitorOrigin): Work<Successor[]> {
  return rows(sql`
    select distinct w.role, d.published_at as started_at
    from jobwarden.definitions d join jobwarden.workers w on w.id = d.publisher
    where ${leaseHolds}
      and ((d.kind = 'job' and d.name ${inTexts(jobs)}) or (d.kind = 'monitor' and d.name ${inTexts(monitors)}))`);
}

/** Changes when a process comes, falls silent or goes, provided that some config has ever had a monitor. */
const publishersStamp = sql`(
  select count(*) || ' ' || count(*) filter (where ${leaseHolds}) || ' ' || coalesce(sum(w.started_at), 0)
  from jobwarden.workers w where w.state = 'live' and exists (select 1 from jobwarden.definitions where kind = 'monitor'))`;

export function publishersDifferFrom(stamp: string): Sql {
  return sql`${publishersStamp} <> ${stamp}`;
}

export function* readPublishersStamp(): Work<string> {
  return (yield* only<{ stamp: string }>(sql`select ${publishersStamp} as stamp`)).stamp;
}

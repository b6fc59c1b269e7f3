import { randomUUID } from "node:crypto";
import type { Author } from "../../admin/actions/attribution.js";
import { insertAuditEntry } from "../../admin/actions/audit.js";
import { describeCadence } from "../../base/cadence.js";
import { formatDuration } from "../../base/duration.js";
import { inTexts, sql } from "../../db/sql.js";
import type { Work } from "../../db/work.js";
import { type Declaration, readDeclarations, readFate } from "../../engine/recover/publishers.js";
import { leaseHolds } from "../../engine/recover/workers.js";
import type { MonitorOrigin, MonitorSettings } from "./options.js";
import { advance, newState, retired, returned, underNewPolicy } from "./policy.js";
import { listConfigMonitors, lockMonitor, type Monitor, saveMonitor } from "./queries.js";

export const CONFIG: Author = { actor: "config", reason: null };

const NAMES_IN_ORIGIN = 20;

type WantedMonitor = Omit<Monitor, "uuid" | "state" | "retiredAt"> & {
  /** Null keeps the one that it has. */
  uuid: string | null;
};

/** What is published of a monitor. Its uuid is not, so only a process with that config knows it. */
type Published = Pick<Monitor, "policy"> & { origin: MonitorOrigin };

/** Whose config a monitor is in, and since when. */
type Provenance = Pick<Monitor, "origin" | "declaredAt">;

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

export function* auditMonitor(action: string, name: string, author: Author, detail: string | null): Work<void> {
  yield* insertAuditEntry({ action, ...author, subject: `monitor ${name}`, detail });
}

/** The monitors of this process's own config. */
export function ownMonitors({ jobs, monitors }: MonitorSettings): Omit<WantedMonitor, "declaredAt">[] {
  if (!monitors) return [];
  const origin = {
    jobs: [...jobs.keys()].slice(0, NAMES_IN_ORIGIN),
    monitors: [...monitors.keys()].slice(0, NAMES_IN_ORIGIN),
  };
  return [...monitors].map(([name, definition]) => ({ ...definition, name, source: "config", origin }));
}

/** The monitors of the processes whose lease holds, each as the one that started last has it. */
export function* readDeclaredMonitors(): Work<Map<string, Declaration<Published>>> {
  return new Map((yield* readDeclarations<Published>("monitor", leaseHolds)).map((each) => [each.name, each]));
}

/** Writes what the live processes declare, and retires what has left their configs. Returns the names of the retired. */
export function* followConfigs(settings: MonitorSettings, now: number): Work<string[]> {
  const policies = new Map((yield* listConfigMonitors()).map(({ name, policy }) => [name, JSON.stringify(policy)]));
  for (const [name, declaration] of yield* readDeclaredMonitors()) {
    const { policy } = declaration.body;
    if (policies.get(name) === JSON.stringify(policy)) continue;
    yield* defineMonitor({ name, policy, ...provenanceOf(declaration), source: "config", uuid: null }, CONFIG, now);
  }

  const declarations = yield* readDeclarations<Published>("monitor");
  const names: string[] = [];
  for (const stored of yield* listConfigMonitors()) {
    const { name } = stored;
    const last = lastDeclaration(stored, declarations);
    const { origin, declaredAt } = last ? provenanceOf(last) : stored;
    const gone = !settings.monitors?.has(name) && (yield* hasLeftConfig({ origin, declaredAt }));
    if (!gone && origin?.publisher?.id === stored.origin?.publisher?.id) continue;
    const monitor = yield* lockMonitor({ name });
    if (!monitor) continue;
    if (gone) {
      const { state, events } = advance(monitor.state, monitor.policy, now);
      yield* saveMonitor({ ...monitor, state: retired(state), retiredAt: now }, events);
      yield* auditMonitor("retire", name, CONFIG, "it is no longer in the config");
      names.push(name);
    } else {
      yield* saveMonitor({ ...monitor, origin, declaredAt });
    }
  }
  return names;
}

function provenanceOf({ body, publisher, declaredAt }: Declaration<Published>): Provenance {
  return { origin: { ...body.origin, publisher }, declaredAt };
}

/** A worker's comes before a watchdog's, so that no lone watchdog retires what a worker declares. */
function lastDeclaration({ name, origin, declaredAt }: Monitor, all: readonly Declaration<Published>[]) {
  // With no publisher noted, the process that added the monitor may have ended before this could be done.
  const counts = (each: Declaration) => each.live || (!origin?.publisher && each.declaredAt >= (declaredAt ?? 0));
  const own = all.filter((each) => each.name === name && counts(each));
  const best = own.some((each) => each.live) ? own.filter((each) => each.live) : own;
  return best.findLast((each) => each.publisher.role === "worker") ?? best.at(-1);
}

/**
 * True if a live process of the same service and role has replaced the publisher. A service is known by a job or a monitor
 * that the configs share. A process from before the publisher has not dropped the monitor: it never had it.
 */
function* hasLeftConfig({ origin, declaredAt }: Provenance): Work<boolean> {
  if (!origin?.publisher || declaredAt === null) return false;
  const { id, role } = origin.publisher;
  const after = Math.max(declaredAt, (yield* readFate(id)).replacedAfter);
  if (after === Number.POSITIVE_INFINITY) return false;
  const sameService = [
    ...(yield* readDeclarations("job", sql`${leaseHolds} and d.name ${inTexts(origin.jobs)}`)),
    ...(yield* readDeclarations("monitor", sql`${leaseHolds} and d.name ${inTexts(origin.monitors)}`)),
  ];
  return sameService.some((each) => each.publisher.role === role && each.declaredAt > after);
}

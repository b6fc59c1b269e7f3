import { randomUUID } from "node:crypto";
import { insertAuditEntry, type NewAuditEntry } from "../../admin/actions/audit.js";
import { describeCadence } from "../../base/cadence.js";
import { formatDuration } from "../../base/duration.js";
import type { Work } from "../../db/work.js";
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

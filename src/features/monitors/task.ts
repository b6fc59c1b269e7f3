import { join } from "../../db/sql.js";
import type { Database } from "../../db/store.js";
import { databaseTime, holds, type Work } from "../../db/work.js";
import type { Definition } from "../../engine/job/definitions.js";
import { retiresMonitor } from "../../engine/recover/retirement.js";
import type { Task } from "../../engine/recover/task.js";
import { type MonitorSettings, originOf } from "./options.js";
import {
  CONFIG,
  type Declaration,
  defineMonitor,
  publishersDifferFrom,
  readDeclarations,
  readDeclaredMonitors,
  readFate,
  readPublishersStamp,
  readSameService,
  retireMonitor,
  type WantedMonitor,
} from "./publish.js";
import {
  checkUnrecordedFor,
  listConfigMonitors,
  lockMonitor,
  lockMonitorList,
  recordCheck,
  saveMonitor,
  spanExtension,
} from "./queries.js";
import type { Monitor } from "./view.js";

export function monitorDefinitions(settings: MonitorSettings): Definition[] {
  const origin = originOf(settings);
  return [...(settings.monitors ?? [])].map(([name, { policy }]) => ({
    kind: "monitor",
    name,
    runs: false,
    body: { policy, origin },
  }));
}

/** The monitors of this process's own config. Only such a process knows their uuids, which are not published. */
export function ownMonitors(settings: MonitorSettings, now: number): WantedMonitor[] {
  const origin = originOf(settings);
  return [...(settings.monitors ?? [])].map(([name, definition]) => ({
    ...definition,
    name,
    source: "config",
    origin,
    declaredAt: now,
  }));
}

/** Runs as a worker or watchdog starts, so that its monitors exist once it has. */
export async function declareMonitors(db: Database, settings: MonitorSettings): Promise<void> {
  if (!settings.monitors?.size) return;
  await db.write(function* () {
    yield* lockMonitorList();
    const now = yield* databaseTime();
    for (const wanted of ownMonitors(settings, now)) yield* defineMonitor(wanted, CONFIG, now);
  });
}

/** Keeps the monitors in step with the configs of the processes that are alive, and notes that they were watched. */
export function monitorTask(db: Database, settings: MonitorSettings, silentAfterMs: number): Task {
  const unrecorded = checkUnrecordedFor(1.5 * settings.checkEveryMs);
  let stamp = "";
  return {
    stage: "observe",
    name: "bring the monitors in step with the config",
    get precondition() {
      return join([publishersDifferFrom(stamp), unrecorded], " or ");
    },
    note: spanExtension(settings.checkEveryMs / 4, silentAfterMs),
    async runOnce() {
      const done = await db.write(function* () {
        yield* lockMonitorList();
        // First, so that a process which comes or goes in between causes another round.
        const latest = yield* readPublishersStamp();
        const now = yield* databaseTime();
        if (yield* holds(unrecorded)) yield* recordCheck(now, silentAfterMs);
        return { stamp: latest, retired: latest === stamp ? [] : yield* followConfigs(settings, now) };
      });
      stamp = done.stamp;
      for (const monitor of done.retired) {
        settings.logger.info({ monitor }, `The monitor "${monitor}" is no longer in the config, and is retired.`);
      }
      return Number.POSITIVE_INFINITY;
    },
  };
}

/** Returns the names of those it retires. */
function* followConfigs(settings: MonitorSettings, now: number): Work<string[]> {
  const policies = new Map((yield* listConfigMonitors()).map(({ name, policy }) => [name, JSON.stringify(policy)]));
  for (const { name, policy, origin, declaredAt } of (yield* readDeclaredMonitors()).values()) {
    if (policies.get(name) === JSON.stringify(policy)) continue;
    yield* defineMonitor({ name, policy, origin, declaredAt, source: "config", uuid: null }, CONFIG, now);
  }

  const declarations = yield* readDeclarations();
  const retired: string[] = [];
  for (const stored of yield* listConfigMonitors()) {
    const { name } = stored;
    const { origin, declaredAt } = lastDeclaration(stored, declarations) ?? stored;
    const gone = !settings.monitors?.has(name) && (yield* hasLeftConfig({ origin, declaredAt }, now));
    if (!gone && origin?.publisher?.id === stored.origin?.publisher?.id) continue;
    const monitor = yield* lockMonitor({ name });
    if (!monitor) continue;
    if (gone) {
      yield* retireMonitor(monitor, now);
      retired.push(name);
    } else {
      yield* saveMonitor({ ...monitor, origin, declaredAt });
    }
  }
  return retired;
}

/** A worker's comes before a watchdog's, so that no lone watchdog retires what a worker declares. */
function lastDeclaration({ name, origin, declaredAt }: Monitor, all: readonly Declaration[]): Declaration | undefined {
  // With no publisher noted, the process that added the monitor may have ended before this could be done.
  const counts = (each: Declaration) => each.live || (!origin?.publisher && each.declaredAt >= (declaredAt ?? 0));
  const own = all.filter((each) => each.name === name && counts(each));
  const best = own.some((each) => each.live) ? own.filter((each) => each.live) : own;
  return best.findLast((each) => each.origin.publisher?.role === "worker") ?? best.at(-1);
}

function* hasLeftConfig({ origin, declaredAt }: Pick<Monitor, "origin" | "declaredAt">, now: number): Work<boolean> {
  if (!origin?.publisher || declaredAt === null) return false;
  const publisher = { role: origin.publisher.role, startedAt: declaredAt, ...(yield* readFate(origin.publisher.id)) };
  if (publisher.state === "live") return false;
  return (yield* readSameService(origin)).some((process) => retiresMonitor(process, publisher, now));
}

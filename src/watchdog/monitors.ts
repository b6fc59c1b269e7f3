import type { Settings } from "../client/config.js";
import { descendsFrom, originOf } from "../core/monitor-policy.js";
import { CONFIG, defineMonitor, retireMonitor, type WantedMonitor } from "../store/define-monitor.js";
import type { Definition } from "../store/definitions.js";
import {
  listConfigMonitors,
  lockMonitor,
  lockMonitorList,
  publishersDifferFrom,
  readDeclaredMonitors,
  readPublishersStamp,
} from "../store/monitors.js";
import type { Database } from "../store/store.js";
import { databaseTime, type Work } from "../store/work.js";
import type { Duty } from "./duty.js";

export function monitorDefinitions(settings: Settings): Definition[] {
  const origin = originOf(settings);
  return [...(settings.monitors ?? [])].map(([name, { policy }]) => ({
    kind: "monitor",
    name,
    runs: false,
    body: { policy, origin },
  }));
}

/** The monitors of this process's own config. Only such a process knows their uuids, which are not published. */
export function ownMonitors(settings: Settings, now: number): WantedMonitor[] {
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
export async function declareMonitors(db: Database, settings: Settings): Promise<void> {
  if (!settings.monitors?.size) return;
  await db.write(function* () {
    yield* lockMonitorList();
    const now = yield* databaseTime();
    for (const wanted of ownMonitors(settings, now)) yield* defineMonitor(wanted, CONFIG, now);
  });
}

/** Keeps the monitors in step with the configs of the processes that are alive. */
export function monitorDuty(db: Database, settings: Settings): Duty {
  let stamp = "";
  let startedAt: number | undefined;
  return {
    task: "bring the monitors in step with the config",
    get sign() {
      return publishersDifferFrom(stamp);
    },
    async runOnce() {
      const done = await db.write(function* () {
        yield* lockMonitorList();
        // First, so that a process which comes or goes in between causes another round.
        const stamp = yield* readPublishersStamp();
        const now = yield* databaseTime();
        return { stamp, now, retired: yield* followConfigs(settings, startedAt ?? now, now) };
      });
      stamp = done.stamp;
      startedAt ??= done.now;
      for (const monitor of done.retired) {
        settings.logger.info({ monitor }, `The monitor "${monitor}" is no longer in the config, and is retired.`);
      }
      return Number.POSITIVE_INFINITY;
    },
  };
}

/** Returns the names of those it retires. */
function* followConfigs(settings: Settings, startedAt: number, now: number): Work<string[]> {
  const declared = yield* readDeclaredMonitors();
  const stored = new Map((yield* listConfigMonitors()).map((monitor) => [monitor.name, monitor]));
  for (const [name, winner] of declared) {
    if (JSON.stringify(stored.get(name)?.policy) === JSON.stringify(winner.policy)) continue;
    yield* defineMonitor({ ...winner, name, source: "config", uuid: null }, CONFIG, now);
  }

  const retired: string[] = [];
  for (const { name, origin, declaredAt } of stored.values()) {
    if (declared.has(name) || settings.monitors?.has(name)) continue;
    // A process from before the monitor was added has not dropped it: it has never heard of it.
    if (!origin || !descendsFrom(settings, origin) || (declaredAt ?? 0) > startedAt) continue;
    const monitor = yield* lockMonitor({ name });
    if (!monitor) continue;
    yield* retireMonitor(monitor, now);
    retired.push(name);
  }
  return retired;
}

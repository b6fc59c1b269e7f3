import { type Duration, parseDuration } from "../../base/duration.js";
import { UsageError } from "../../base/errors.js";
import { choice, integer, list, orElse, orNull, type Readers, readAll, readFlag } from "../../base/options.js";
import type { Database } from "../../db/store.js";
import { databaseTime, type Work } from "../../db/work.js";
import { requireOwnEnvironment } from "../../engine/enqueue/own-environment.js";
import { type MonitorSettings, readMonitor, readMonitorName, readUuid } from "./options.js";
import { admitPing, applyPing, type Ping, type PingKind, pingKinds } from "./ping-policy.js";
import { advance } from "./policy.js";
import { CONFIG, defineMonitor, ownMonitors, readDeclaredMonitors } from "./publish.js";
import {
  countCreatedByPings,
  lockMonitor,
  lockMonitorList,
  type Monitor,
  type MonitorKey,
  saveMonitor,
} from "./queries.js";
import { readReport } from "./report.js";
import type { PingReport } from "./state.js";

/** A script that puts the date into its monitor's name must not fill the database. */
export const MAX_CREATED = 1_000;
/** Beyond them it takes the failures, which must not be lost. */
export const OVERFLOW = "other-commands";
const CALL = "monitors.ping";

/** Its report is not scrubbed yet. */
type PingCall = Ping & PingReport & { secrets: string[]; create: boolean | "on-failure" };

/** What `monitors.ping` reports about a run. */
export interface PingOptions {
  /** Default: `"fail"` with an `exitStatus` other than 0, and else `"success"`. */
  kind?: PingKind;
  /** The exit status of the command that ran. */
  exitStatus?: number;
  /** A UUID that pairs the pings of one run. */
  rid?: string;
  /** How long the run took. Default: the time since its start ping. */
  duration?: Duration;
  /** The step that failed, or with `start` and `log`, that is under way. */
  step?: string;
  /** What went wrong, for the alert. */
  error?: string;
  /** Output, or a report in JSON. Its end is scrubbed and kept. */
  body?: string;
  /** Values to mask, on top of the shapes that always are. */
  secrets?: readonly string[];
  /**
   * Adds a monitor of this name if there is none, expected every day with a grace of an hour.
   * With `"on-failure"` only a failure adds it, and with no period.
   */
  create?: boolean | "on-failure";
}

/** What became of a ping. */
export interface PingResult {
  /** `limited`: dropped for the monitor's rate, which a failure never is. */
  outcome: "accepted" | "created" | "not-found" | "limited";
}

const readers = {
  kind: orElse(undefined, orNull(choice(pingKinds))),
  exitStatus: orNull(integer(0, 255)),
  rid: orNull(readUuid),
  duration: orNull(parseDuration),
  step: orNull(anyText),
  error: orNull(anyText),
  body: orNull(anyText),
  secrets: list(anyText),
  create: (value, what) => (value === "on-failure" ? value : readFlag(value, what)),
} satisfies Readers<PingOptions>;

export async function ping(
  db: Database,
  settings: MonitorSettings,
  target: unknown,
  options: unknown,
): Promise<PingResult> {
  const key: MonitorKey =
    typeof target === "object"
      ? readAll(target, `${CALL}: the monitor`, { uuid: (uuid) => readUuid(uuid, `${CALL}: uuid`) })
      : { name: readMonitorName(target, `${CALL}: the name`) };
  const { kind, duration: durationMs, ...given } = readAll(options, CALL, readers);
  const call: PingCall = { ...given, kind: kind ?? (given.exitStatus ? "fail" : "success"), durationMs };
  await requireOwnEnvironment(db, settings, "The ping was not recorded.");
  const { outcome, name } = await db.write(function* (): Work<{ outcome?: PingResult["outcome"]; name?: string }> {
    const monitor = yield* lockMonitor(key);
    if (monitor?.retiredAt !== null) return {};
    return (yield* isOutdated(monitor, settings)) ? { name: monitor.name } : { outcome: yield* record(monitor, call) };
  });
  // In a transaction of its own, because the list's lock comes before any row's.
  return { outcome: outcome ?? (await defineAndRecord(db, settings, key, call, name)) };
}

/** True if the caller's config has it otherwise, and no live worker or watchdog says how it should be. */
export function* isOutdated({ name, policy, uuid }: Monitor, settings: MonitorSettings): Work<boolean> {
  const own = settings.monitors?.get(name);
  if (!own || (JSON.stringify(own.policy) === JSON.stringify(policy) && (own.uuid ?? uuid) === uuid)) return false;
  return !(yield* readDeclaredMonitors()).has(name);
}

function* record(monitor: Monitor, { secrets, create: _create, ...ping }: PingCall): Work<"accepted" | "limited"> {
  const now = yield* databaseTime();
  const lapsed = advance(monitor.state, monitor.policy, now);
  const admitted = admitPing(lapsed.state, ping, now);
  if (!admitted) return "limited";
  // A script that traces its commands prints its own ping URL.
  const scrubbed = readReport(ping, [monitor.uuid, ...secrets]);
  const { state, events } = applyPing(admitted, monitor.policy, { ...ping, ...scrubbed }, now);
  yield* saveMonitor({ ...monitor, state }, [...lapsed.events, ...events]);
  return "accepted";
}

async function defineAndRecord(
  db: Database,
  settings: MonitorSettings,
  key: MonitorKey,
  call: PingCall,
  storedName: string | undefined,
): Promise<PingResult["outcome"]> {
  const own = ownMonitors(settings).find(
    ({ name, uuid }) => name === storedName || ("name" in key ? name === key.name : uuid === key.uuid),
  );
  const creates = call.create === true || (call.create === "on-failure" && call.kind === "fail");
  const name = own?.name ?? (creates && "name" in key ? key.name : undefined);
  if (name === undefined) return "not-found";
  return await db.write(function* () {
    yield* lockMonitorList();
    const stored = yield* lockMonitor({ name });
    if (stored?.retiredAt === null && !(yield* isOutdated(stored, settings))) return yield* record(stored, call);
    const now = yield* databaseTime();
    if (own) return yield* record(yield* defineMonitor(own, CONFIG, now), call);

    const full = (yield* countCreatedByPings()) >= MAX_CREATED;
    if (!full) return yield* createAndRecord(name, call, now);
    if (call.create === true) return "not-found";
    const named = { ...call, rid: null, step: call.step ?? name };
    const overflow = yield* lockMonitor({ name: OVERFLOW });
    return overflow?.retiredAt === null ? yield* record(overflow, named) : yield* createAndRecord(OVERFLOW, named, now);
  });
}

function* createAndRecord(name: string, call: PingCall, now: number): Work<"created"> {
  const definition = readMonitor(call.create === true ? { every: "1d", grace: "1h" } : { every: "never" }, name);
  const wanted = { ...definition, name, source: "ping" } as const;
  yield* record(yield* defineMonitor(wanted, { actor: "ping", reason: null }, now), call);
  return "created";
}

/** A failure must not be refused for what it says, so any text will do. */
function anyText(value: unknown, what: string): string {
  if (typeof value === "string") return value;
  throw new UsageError(`${what} must be a text.`);
}

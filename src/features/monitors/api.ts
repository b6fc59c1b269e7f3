import type { Attribution } from "../../admin/api.js";
import type { MonitorView } from "../../admin/inspect/status-parts.js";
import type { Duration } from "../../base/duration.js";
import type { MonitorOptions } from "./options.js";
import type { PingKind } from "./ping.js";
import type { MonitorDetails } from "./view.js";

/** Watches over work that runs outside jobwarden. */
export interface Monitors {
  /** Adds a monitor or replaces its options. One from a config is changed there. */
  set(name: string, options: MonitorOptions & Attribution): Promise<MonitorView>;
  /** Deletes it with its history; `changed` is false if there was none. One that a live process's config has is refused. */
  remove(name: string, options?: Attribution): Promise<{ changed: boolean }>;
  /** By name. */
  list(): Promise<MonitorView[]>;
  /** With its recent runs and pings, or null. */
  get(
    name: string,
    options?: {
      /** Includes the uuid, with which anyone can ping the monitor. */
      uuid?: boolean;
    },
  ): Promise<MonitorDetails | null>;
  /** Expects nothing and alerts on nothing: for `for`, or without it until `resume` or until a run reports its end. */
  pause(
    name: string,
    options?: Attribution & {
      /** The pause lapses by itself after this long. */
      for?: Duration;
    },
  ): Promise<MonitorView>;
  /** Ends a pause, so that pings are expected again. */
  resume(name: string, options?: Attribution): Promise<MonitorView>;
  /** Reports on a run. A monitor in this warden's config is added or changed, unless a live process declares it. */
  ping(
    monitor:
      | string
      | {
          /** What the monitor's ping URL ends with. */
          uuid: string;
        },
    options?: PingOptions,
  ): Promise<PingResult>;
}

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
  /** Adds a monitor of this name if there is none, expected every day with a grace of an hour. */
  create?: boolean;
}

/** What became of a ping. */
export interface PingResult {
  /** `limited`: dropped for the monitor's rate, which a failure never is. */
  outcome: "accepted" | "created" | "not-found" | "limited";
}

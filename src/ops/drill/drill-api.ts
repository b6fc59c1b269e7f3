import type { Attribution } from "../../admin/api.js";
import type { Duration } from "../../base/duration.js";
import type { DrillKind, DrillResult, DrillStage } from "./drill.js";

/** The options of `drill`. */
export interface DrillOptions extends Attribution {
  /** For the whole drill. Default: the group wait and at least 2 min more. */
  timeout?: Duration;
  /** Called when a stage passes or fails, and when the drill begins to wait for one. */
  onStage?: (stage: DrillStage) => void;
  /** Stops the drill. It cleans up, and resolves as failed. */
  signal?: AbortSignal;
}

export interface Drills {
  /**
   * Sends a harmless fault through the workers, rules and channels that are running, and follows it until its incident
   * is resolved. It starts no worker. A stage that stays silent gives `ok: false`, not a rejection. Default `"auth"`.
   */
  drill(kind?: DrillKind, options?: DrillOptions): Promise<DrillResult>;
}

import { performance } from "node:perf_hooks";
import { readText } from "../../base/options.js";
import { scrubAndCut } from "../../base/secrets/scrub.js";
import type { Database } from "../../db/store.js";
import type { Settings } from "../../engine/settings.js";
import { reportPressure } from "./queries.js";

const REPORT_EVERY_MS = 500;

export interface PressureReports {
  /** Tells adaptive queues to back off, from any process. It can be called on every request: it writes twice a second at most. */
  reportPressure(reason: string): Promise<void>;
}

export interface AdaptiveSettings extends Settings {
  pressureSignal: (() => boolean | string | null | undefined) | undefined;
}

export function createPressureReports(db: Database): PressureReports {
  let reportedAt = Number.NEGATIVE_INFINITY;
  return {
    async reportPressure(given) {
      const reason = readText(given, "reportPressure: the reason", 1_000);
      if (performance.now() - reportedAt < REPORT_EVERY_MS) return;
      reportedAt = performance.now();
      await db.write(() => reportPressure(scrubAndCut(reason, 200)));
    },
  };
}

import { isoTime } from "../../base/phrases.js";
import type { Feature } from "../feature.js";
import type { AdaptiveSettings } from "./api.js";
import { listAdaptiveChanges } from "./queries.js";
import { adaptiveTask } from "./task.js";

const CHANGES_READ = 1000;
const CHANGES_SHOWN = 5;

/** Lowers a queue's cap while the application's database is under pressure. */
export const adaptive: Feature<AdaptiveSettings> = {
  start: (db, settings) => ({ tasks: [adaptiveTask(db, settings)] }),
  *onLimitsListed(limits) {
    const changes = yield* listAdaptiveChanges(CHANGES_READ);
    for (const limit of limits.filter(({ kind }) => kind === "queue")) {
      limit.adaptiveChanges = changes
        .filter(({ queue }) => queue === limit.name)
        .slice(0, CHANGES_SHOWN)
        .map(({ at, cap, cause }) => ({ at: isoTime(at), cap, cause }));
    }
  },
};

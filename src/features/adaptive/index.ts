import type { Feature } from "../feature.js";
import type { AdaptiveSettings } from "./api.js";
import { adaptiveTask } from "./task.js";
/** Lowers a queue's cap while the application's database is under pressure. */
export const adaptive: Feature<AdaptiveSettings> = {
  start: (db, settings) => ({ tasks: [adaptiveTask(db, settings)] }),
};

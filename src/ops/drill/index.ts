import type { Feature } from "../../features/feature.js";
import { drillJob } from "./drill.js";
import { drillTask } from "./task.js";
/** Stages a harmless fault, to show that its alert reaches a person. */
export const drill: Feature = {
  builtInJob: drillJob,
  start: (db, { logger }) => ({ tasks: [drillTask(db, logger)] }),
};

import type { Feature } from "../feature.js";
import { breakerOpen } from "./rule.js";
import { breakerTask } from "./task.js";
import { tripBreakers } from "./trip.js";
/** Stops starting the jobs of a type whose service is down, and ramps them up again when it is back. */
export const breaker: Feature = {
  rules: [breakerOpen],
  onEnding: tripBreakers,
  start: (db, { logger }) => ({ tasks: [breakerTask(db, logger)] }),
};

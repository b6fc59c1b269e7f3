import type { Feature } from "../feature.js";
import { monitorDown } from "./rule.js";
/** Watches work that runs elsewhere and reports by pings. */
export const monitors: Feature = {
  rules: [monitorDown],
};

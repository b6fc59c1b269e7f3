import type { Feature } from "../../features/feature.js";
import { forgottenPause } from "./rule.js";

/** Remembers the pauses of everything, queues, job types, keys, schedules and monitors alike. */
export const pauses: Feature = { rules: [forgottenPause] };

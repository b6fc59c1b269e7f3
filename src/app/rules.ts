import type { Rule } from "../alerts/rule.js";
import { batchIncomplete } from "../features/batches/rule.js";
import { breakerOpen } from "../features/breaker/rule.js";
import { deadLetters } from "../features/job-alerts/dead-letters.js";
import { queueFull } from "../features/job-alerts/queue-full.js";
import { strayError } from "../features/job-alerts/stray-error.js";
import { slow, stuck, workerLost } from "../features/job-alerts/trouble-rules.js";
import { monitorDown } from "../features/monitors/rule.js";
import { missedRun } from "../features/schedules/rule.js";
import { measuredRules } from "../features/stats/rules/rule.js";

/** The rules that are checked from stored state. */
export const rules: readonly Rule[] = [
  monitorDown,
  workerLost,
  stuck,
  slow,
  deadLetters,
  strayError,
  missedRun,
  breakerOpen,
  queueFull,
  batchIncomplete,
  ...measuredRules,
];

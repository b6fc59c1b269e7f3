import { batchIncomplete } from "./batch-incomplete.js";
import { breakerOpen } from "./breaker-open.js";
import { deadLetters } from "./dead-letters.js";
import { measuredRules } from "./findings.js";
import { missedRun } from "./missed-run.js";
import { monitorDown } from "./monitor-down.js";
import { queueFull } from "./queue-full.js";
import type { Rule } from "./rule.js";
import { slow, stuck, workerLost } from "./setbacks.js";
import { strayError } from "./stray-error.js";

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

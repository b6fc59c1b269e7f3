export type { CapturedAlert } from "./captured-alerts.js";
export type { Fault } from "./faults.js";
export { checkRetrySafety, type RetryCheckOptions, type RetryReport } from "./retry-check.js";
export { createTestWarden, type TestWarden, type TestWardenOptions } from "./test-warden.js";

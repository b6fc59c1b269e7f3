export type { CapturedAlert } from "./captured-alerts.js";
export type { Fault } from "./faults.js";
export { checkRetrySafety, type RetryCheckOptions } from "./retry-check.js";
export type { RetryReport } from "./retry-report.js";
export { createTestWarden, type TestWarden, type TestWardenOptions } from "./test-warden.js";

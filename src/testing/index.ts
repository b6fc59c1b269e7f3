export type { Fault } from "./faults.js";
export { checkRetrySafety, type RetryCheckOptions, type RetryReport } from "./retry-check.js";
export { type CapturedAlert, createTestWarden, type TestWarden, type TestWardenOptions } from "./test-warden.js";

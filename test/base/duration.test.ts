import fc from "fast-check";
import { expect, test } from "vitest";
import { formatDuration, MAX_DURATION_MS, parseDuration } from "../../src/base/duration.js";
import { UsageError } from "../../src/base/errors.js";

test.each([
  [0, 0],
  [-0, 0],
  [1500.4, 1500],
  ["0", 0],
  ["500ms", 500],
  ["90 s", 90_000],
  ["1h30m", 5_400_000],
  ["1.5h", 5_400_000],
  ["1,5h", 5_400_000],
  ["1 hour and 30 minutes", 5_400_000],
  ["1h, 30 min", 5_400_000],
  ["0,500s", 500],
  ["1.1s", 1100],
  [" 2 Hours ", 7_200_000],
  ["7d", 604_800_000],
  ["1w", 604_800_000],
  ["10y", 315_360_000_000],
])("%j is %d ms", (value, ms) => {
  expect(parseDuration(value, "delay")).toBe(ms);
});

test.each([
  ["1,500s", 'thousands or decimals. Write "1500s" or "1.5s"'],
  ["5M", "minutes or months"],
  ["5", "5 has no unit"],
  ["1h30", "30 has no unit"],
  ["1 500 ms", "1 has no unit"],
  ["1,000,000ms", "thousands separators"],
  ["2 months", "months differ in length"],
  ["1h1h", "twice"],
  ["5 parsecs", 'unknown unit "parsecs"'],
  ["-5s", "negative"],
  [-1, "negative"],
  ["11y", "ten years"],
  [Number.POSITIVE_INFINITY, "ten years"],
  [Number.NaN, "not a duration"],
  ["", "not a duration"],
  ["5s!", "not a duration"],
  [null, "not a duration"],
  [Object.create(null), "not a duration"],
])("%j is refused with its cause", (value, cause) => {
  expect(() => parseDuration(value, "delay")).toThrow(UsageError);
  expect(() => parseDuration(value, "delay")).toThrow(cause);
});

test("a refusal names the option and the value", () => {
  expect(() => parseDuration("5", "retry.deadline")).toThrow(/^retry\.deadline is "5", which/);
});

test.each([
  [0, "0 ms"],
  [450, "450 ms"],
  [1500, "1.5 s"],
  [45_000, "45 s"],
  [59_700, "1 min"],
  [120_000, "2 min"],
  [150_000, "2 min 30 s"],
  [3_599_700, "1 h"],
  [5_400_000, "1 h 30 min"],
  [604_800_000, "7 d"],
])("%d ms reads as %s", (ms, text) => {
  expect(formatDuration(ms)).toBe(text);
});

test("a formatted duration parses back to within five per cent", () => {
  const durations = fc.oneof(fc.nat(100_000), fc.nat(100_000_000), fc.integer({ min: 0, max: MAX_DURATION_MS }));
  fc.assert(
    fc.property(durations, (ms) => Math.abs(parseDuration(formatDuration(ms), "delay") - ms) <= ms * 0.05),
    { numRuns: 2000 },
  );
});

import { expect, test } from "vitest";
import { looseMarks } from "../../../../src/engine/run/steps/follow-up-marks.js";

const marksAt = (text: string, time: string) => {
  const now = Date.parse(time);
  return looseMarks(text, { startedAt: now, now });
};

test.each([
  ["times of long ago", "1970-01-01T00:00:01.000Z", "1970-01-01T00:00:02.000Z", "2030-01-01T12:00:01.500Z"],
  ["order numbers", "1000000020", "1000000021", "2030-01-01T12:00:00.500Z"],
  ["slots", "2030-01-02T09:00:00.000Z", "2030-01-02T10:00:00.000Z", "2030-01-01T13:00:00.500Z"],
])("two %s stay apart when both lie whole minutes from the present", (_what, first, second, retryAt) => {
  const [before, after] = [marksAt(first, "2030-01-01T12:00:00.700Z"), marksAt(second, retryAt)];
  expect(after.steady).not.toBe(before.steady);
  expect(after.shape).not.toBe(before.shape);
});

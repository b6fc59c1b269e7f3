import { expect, test } from "vitest";
import { areDeadLettersRising, whenDidItStart, whichJobDrivesRetries } from "../../dashboard/pages/charts/answers.js";
import { briefTime, duration, percent } from "../../dashboard/text/format.js";

const HOUR = 3_600_000;
const hour = (index) => new Date(Date.UTC(2030, 0, 1) + index * HOUR).toISOString();

function history(counts, changes = []) {
  const points = counts.map((count, index) => ({
    at: hour(index),
    jobs: { deadLetters: count, failedAttempts: count, lostAttempts: 0 },
  }));
  return { stepMs: HOUR, points, changes };
}

test.for([
  [[0, 0, 0, 0], "No. There were none in this period."],
  [[1, 0, 2, 9], "Yes. 11 in the last 2 h, against 1 in the time before."],
  [[9, 2, 0, 1], "No, they are falling. 1 in the last 2 h, against 11 in the time before."],
  [[5, 5, 5, 6], "They are about level. 11 in the last 2 h, against 10 in the time before."],
])("dead letters of %j read as: %s", ([counts, answer]) => {
  expect(areDeadLettersRising(history(counts))).toBe(answer);
});

test("the job that drives the retries is named with its share, lost attempts included", () => {
  const types = [
    { name: "mail", failedAttempts: 2, lostAttempts: 1 },
    { name: "report", failedAttempts: 1, lostAttempts: 0 },
  ];
  expect(whichJobDrivesRetries(types)).toBe("mail, with 3 of 4 failed attempts (75%).");
});

test("the start of a rise is found above the usual failures, with the deploy just before it", () => {
  const changes = [5, 2.5, 0].map((index) => ({ at: hour(index), description: `release ${index}` }));
  expect(whenDidItStart(history([2, 1, 2, 30, 28, 35], changes))).toBe(
    `Failures rose around ${briefTime(hour(3))}. There was a deploy or change on ${briefTime(hour(2.5))}: release 2.5.`,
  );
});

test("no start is made up for failures that are steady, or older than the period", () => {
  expect(whenDidItStart(history([4, 5, 3, 6, 4, 5]))).toContain("No moment stands out");
  expect(whenDidItStart(history([5, 5, 5, 5]))).toContain("No moment stands out");
  expect(whenDidItStart(history([30, 28, 1, 0, 0]))).toContain("already high");
});

test("figures are rounded so that they do not mislead", () => {
  expect(percent(0.99999)).toBe("99.9%");
  expect([340, 2_500, 200_000, 7_200_000].map(duration)).toEqual(["340 ms", "2.5 s", "3 min 20 s", "2 h"]);
});

import { expect, test } from "vitest";
import { healthOf } from "../../../src/engine/job/job-view.js";

const vitals = { leaseHolds: true, startedAt: 0, movedAt: 100, softMs: 200, progressMs: 300, hardMs: 1000 };

test.each([
  ["within every timeout is ok", {}, 199, "ok"],
  ["past its soft timeout is slow", {}, 200, "slow"],
  ["with no soft timeout is never slow", { softMs: null }, 399, "ok"],
  ["that has not moved for its progress timeout is stuck", {}, 400, "stuck"],
  ["past its hard timeout is stuck, however much it moves", { movedAt: 1000 }, 1000, "stuck"],
  ["whose worker's lease has run out is stuck at once", { leaseHolds: false }, 101, "stuck"],
])("a running job %s", (_, changes, now, health) => {
  expect(healthOf({ ...vitals, ...changes }, now)).toBe(health);
});

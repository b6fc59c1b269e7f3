import { expect, test } from "vitest";
import { defineJob, TransientError } from "../../src/index.js";
import { outcomesOf } from "../engine/wardens.js";
import { kit } from "./kit.js";

/** Each injected hang ends after two and a half hours. */
async function longJob(retry, hangs = 1) {
  const job = defineJob({
    name: "backfill",
    retry,
    timeouts: { hard: "6h", progress: "6h" },
    run: (_, ctx) => ctx.step("Copy", () => {}, { timeout: "150m" }),
  });
  const warden = await kit({ jobs: [job] });
  for (let left = hangs; left > 0; left--) warden.inject(job, { step: "Copy", hang: true });
  return { warden, id: (await warden.run(job)).id };
}

test.for([
  [undefined, "succeeded"],
  ["user-facing", "succeeded"],
  [{ maxAttempts: 3 }, "succeeded"],
  [{ deadline: "2h" }, "deadline"],
])("a job under %j that first fails in its third hour ends as %s", async ([retry, end]) => {
  const { warden, id } = await longJob(retry);
  await warden.advance("152m");
  const { state, deadReason } = await warden.getJob(id);
  expect(deadReason ?? state).toBe(end);
});

test("a restart is no failure, so it does not start the deadline", async () => {
  const { warden, id } = await longJob(undefined, 2);
  await warden.jobs.restart(id);
  await warden.advance("152m");
  expect(outcomesOf(await warden.getJob(id))).toEqual(["interrupted", "timed-out", "succeeded"]);
});

test("later failures do not move the default deadline", async () => {
  const run = () => Promise.reject(new TransientError("later", { retryAfter: "50m" }));
  const job = defineJob({ name: "poll", run });
  const warden = await kit({ jobs: [job] });
  const { id } = await warden.run(job);
  await warden.advance("110m");
  expect(await warden.getJob(id)).toMatchObject({ deadReason: "deadline", attempts: { length: 3 } });
});

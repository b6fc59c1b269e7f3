import { expect, onTestFinished, test } from "vitest";
import { defineJob } from "../../src/index.js";
import { openTestWarden } from "../../src/testing/test-warden.js";

test("a silent handler is not taken to hang unless the test says so, and the call fails with its name", async () => {
  const job = defineJob({ name: "report", run: (_, ctx) => ctx.step("Query", () => new Promise(() => {})) });
  const warden = await openTestWarden({ jobs: [job] }, undefined, { patienceMs: 1_000 });
  onTestFinished(() => warden.close());
  await expect(warden.run(job)).rejects.toThrow(/No sign for 1 s of real time from "report".*hangsAfter/);
});

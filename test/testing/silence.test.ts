import { expect, test } from "vitest";
import { defineJob } from "../../src/index.js";
import { kit } from "./kit.js";

// It waits out the kit's 30 s. Test files share their modules, so a mocked timer would reach the others.
test("a silent handler is not taken to hang unless the test says so, and the call fails with its name", async () => {
  const job = defineJob({ name: "report", run: (_, ctx) => ctx.step("Query", () => new Promise(() => {})) });
  const warden = await kit({ jobs: [job] });
  await expect(warden.run(job)).rejects.toThrow(/No sign for 30 s of real time from "report".*hangsAfter/);
});

import { expect, test, vi } from "vitest";
import { defineJob } from "../../src/index.js";
import { kit } from "./kit.js";

// The kit's patience runs out at once.
vi.mock("node:timers", async (original) => {
  const timers = await original<typeof import("node:timers")>();
  return { ...timers, setTimeout: (fire: () => void) => timers.setTimeout(fire, 20) };
});

test("a silent handler is not taken to hang unless the test says so, and the call fails with its name", async () => {
  const job = defineJob({ name: "report", run: (_, ctx) => ctx.step("Query", () => new Promise(() => {})) });
  const warden = await kit({ jobs: [job] });
  await expect(warden.run(job)).rejects.toThrow(/No sign for 30 s of real time from "report".*hangsAfter/);
});

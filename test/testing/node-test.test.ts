import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { start, tempDir } from "../support/processes.js";

const source = `
import assert from "node:assert/strict";
import { test } from "node:test";
import { defineJob, TransientError } from "jobwarden";
import { createTestWarden } from "jobwarden/testing";

const mails = [];
const welcome = defineJob({ name: "welcome", run: (to, ctx) => ctx.step("Send", () => mails.push(to)) });

test("one mail, under mocked timers", async (t) => {
  t.mock.timers.enable();
  const warden = await createTestWarden({ jobs: [welcome] });
  warden.inject(welcome, { step: "Send", error: new TransientError("502") });
  await warden.run(welcome, "ada");
  await warden.advance("5s");
  assert.deepEqual(mails, ["ada"]);
});

test("a kit that is left open with a job running", async () => {
  const warden = await createTestWarden({ jobs: [welcome] });
  warden.inject(welcome, { step: "Send", hang: true });
  assert.equal((await warden.run(welcome, "bob")).state, "running");
});
`;

test("the built package works under node --test, and the process exits though no kit was closed", async () => {
  const cwd = tempDir();
  writeFileSync(join(cwd, "jobs.test.mjs"), source);
  const child = start(["--test", "--test-reporter=tap", "jobs.test.mjs"], { cwd });
  const { code } = await child.exited;
  expect(child.stdout()).toContain("# pass 2");
  expect(code).toBe(0);
});

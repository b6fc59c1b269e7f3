import { expect, test } from "vitest";
import { createProject } from "../cli/project.js";
import { createSite } from "../engine/run/site.js";
import { describeStores } from "../support/databases.js";
import { runCli, spawnCli } from "../support/processes.js";
import { until } from "../support/wait.js";

describeStores("work --once", (store) => {
  test("a run takes over from one that was killed, and prints its summary as the only JSON", async () => {
    const database = await store.create();
    const site = createSite(
      database,
      `{ name: "import", retry: { backoff: [0] }, async run(_, ctx) { console.log("noise"); mark("started"); await opened("go"); } }`,
      { config: `workerTimeout: "1m", schedules: {}` },
    );
    await runCli(["enqueue", "import", "{}"], site.options);
    const killed = spawnCli(["work", "--once"], site.options);
    await site.marked("started");
    killed.kill("SIGKILL");
    await killed.exited;
    site.open("go");
    // Only the killed run has a short lease, so that a slow machine cannot cost a live one its own.
    await database.query("update jobwarden.workers set timeout_ms = 500");
    await until(async () => Number((await site.workers())[0].renewed_at) + 500 < Date.now());

    const run = await runCli(["work", "--once", "--json", "--time-limit", "1m"], site.options);

    expect(run.code).toBe(0);
    expect(run.json()).toMatchObject({ ended: "done", rescued: 1, succeeded: 1, problems: [] });
    expect(run.stderr).toContain("lost");
  });
});

test("work --once ends with a sentence, and with 0 although a job died", async () => {
  const project = createProject();
  await project.enqueue("fail", { message: "no" });

  const run = await project.run("work", "--once");

  expect(run.code).toBe(0);
  expect(run.stdout).toMatch(/0 jobs succeeded, 1 new dead letter, 1 alert sent\. Nothing more can start now\.\n$/);
});

test.each([
  [["--time-limit", "5s"], "--time-limit has no effect without --once"],
  [["--once", "--port", "0"], "Leave them out with --once"],
  [["--once", "--time-limit", "10ms"], "--time-limit must be at least 1 s"],
])("work %j is refused", async (flags, message) => {
  const run = await createProject().run("work", ...flags);

  expect([run.code, run.stderr]).toEqual([2, expect.stringContaining(message)]);
});

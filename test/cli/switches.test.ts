import { expect, test } from "vitest";
import { openWarden } from "../engine/wardens.js";
import { describeStores } from "../support/databases.js";
import { runCli } from "../support/processes.js";
import { until } from "../support/wait.js";
import { createProject } from "./project.js";

const configWith = (concurrency: number) => `import { defineConfig, defineJob } from "jobwarden";
  export default defineConfig({
    // The killed workers must not be missed before the test ends.
    workerTimeout: "2m",
    queues: { heavy: { concurrency: ${concurrency} } },
    jobs: [
      defineJob({ name: "import", queue: "heavy", run: () => new Promise((resolve) => setTimeout(resolve, 200)) }),
      defineJob({ name: "mail", run() {} }),
    ],
  });`;

describeStores("switches on worker processes, with --database alone", (store) => {
  test("they take hold at once, and outlast a crash and a deploy with another cap", async () => {
    const database = await store.create();
    const project = createProject({ database: database.url, config: configWith(4) });
    const run = (...args: string[]) => runCli([...args, "--database", database.url]);
    const warden = openWarden(database);
    const imports = async () =>
      (await warden.jobs.list({ name: "import", limit: 1000 })).flatMap((job) => job.attempts);
    const workers = await Promise.all([project.startWorker(), project.startWorker()]);
    await warden.enqueueMany(
      "import",
      Array.from({ length: 300 }, () => ({})),
    );
    await until(async () => (await imports()).length > 0);

    expect((await run("pause", "heavy", "--by", "dana", "--reason", "logins are slow")).stdout).toContain(
      'Paused queue "heavy" until it is resumed.',
    );
    const pausedAt = Date.now();
    expect((await run("limit", "--queue", "heavy", "1", "--json")).json()).toMatchObject({ changed: true });
    await until(async () => (await imports()).every((attempt) => attempt.endedAt));
    for (const worker of workers) worker.kill("SIGKILL");
    project.write("jobwarden.config.mjs", configWith(8));
    await project.startWorker();
    await warden.reached((await warden.enqueue("mail", {})).id, "succeeded");

    const before = await imports();
    expect(Math.max(...before.map((each) => Date.parse(each.startedAt)))).toBeLessThan(pausedAt + 2000);
    expect(await run("status")).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/queue heavy +0 +paused +cap 8\n.*paused by dana.*logins are slow.*cap of 1/s),
    });

    expect((await run("resume", "heavy")).stdout).toMatch(
      /^Lifted the pause on queue "heavy".\nStill in force: .*cap of 1/,
    );
    const [resumed] = await warden.audit();
    const after = await until(async () => {
      const ended = (await imports()).filter((each) => each.endedAt && each.startedAt >= resumed.at);
      return ended.length >= 5 && ended.sort((a, b) => a.startedAt.localeCompare(b.startedAt));
    });
    for (const [index, each] of after.slice(1).entries()) expect(each.startedAt >= after[index].endedAt).toBe(true);
    expect((await run("limit", "heavy", "--reset")).stdout).toContain('Reset queue "heavy" to cap 8 (configured).');
    expect((await run("limits", "--json")).json()).toContainEqual(expect.objectContaining({ name: "heavy", cap: 8 }));
  });
});

test("a switch with no target, two targets or a bad value is wrong use", async () => {
  const { run, library } = createProject({ config: configWith(4) });
  const refusals = {
    pause: "exactly one target",
    "pause heavy --all": "exactly one target",
    "pause --queue heavy --queue default": "exactly one target",
    "pause heavy mail": "too many arguments",
    "pause haevy": 'Did you mean "heavy"?',
    "pause heavy --for 5": "--for",
    "limit heavy": "either the new cap or --reset",
    "limit --all 2 --reset": "either the new cap or --reset",
    "limit heavy 0": "jobwarden pause",
    "limit heavy -1": "whole number",
  };
  for (const [line, message] of Object.entries(refusals)) {
    expect(await run(...line.split(" ")), line).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
  }
  expect(await library().audit()).toEqual([]);
});

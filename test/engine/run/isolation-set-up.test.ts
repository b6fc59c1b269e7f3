import { expect, test } from "vitest";
import { parseMemoryCap } from "../../../src/base/memory.js";
import { defineJob } from "../../../src/index.js";
import { describeSqlite } from "../../support/databases.js";
import { start } from "../../support/processes.js";
import { openWarden } from "../wardens.js";
import { createSite } from "./site.js";

test("a memory cap needs a unit, room for Node.js, and isolation", () => {
  expect(["512MB", "512 mb", "0.5GB", "512Mi"].map((size) => parseMemoryCap(size, "cap"))).toEqual(
    Array(4).fill(2 ** 29),
  );
  const define = (options) => () => defineJob({ name: "report", isolation: "process", ...options });
  expect(define({ maxMemory: 512 })).toThrow('Job "report": maxMemory is 512, which is not a size with a unit.');
  expect(define({ maxMemory: "10MB" })).toThrow('Give at least "128MB".');
  expect(define({ maxMemory: "1GB", isolation: undefined })).toThrow('Add isolation: "process".');
  expect(define({ isolation: "thread" })).toThrow('isolation must be one of "process"');
});

describeSqlite("isolation in an embedded worker", (store) => {
  test("without a config file the worker is refused, unless it leaves the job's queue to others", async () => {
    const jobs = [
      defineJob({ name: "report", queue: "heavy", isolation: "process", run() {} }),
      defineJob({ name: "mail", run() {} }),
    ];
    const warden = openWarden(await store.create(), { jobs });

    await expect(warden.startWorker()).rejects.toThrow(/Job "report" has isolation.*startWorker\(\{ configFile/);
    await expect(warden.startWorker({ configFile: "missing.js" })).rejects.toThrow(/there is no file .*missing\.js/);
    await warden.startWorker({ queues: ["default"] });
  });

  test("configFile names the module that children load", async () => {
    const site = createSite(await store.create(), `{ name: "pid", isolation: "process", run: () => process.ppid }`);
    const worker = await site.embed('{ configFile: "jobwarden.config.mjs" }');

    expect((await site.reached(await site.add("pid"), "succeeded")).result).toBe(worker.pid);
  });

  test.each([
    ["lacks the job", "export default { jobs: [] };", 'has no handler for "report"'],
    ["throws", 'throw new Error("no luck");', "no luck"],
    ["exits", "process.exit(4);", "exited with status 4"],
    [
      "starts a worker",
      'import { createWarden } from "jobwarden"; await createWarden().startWorker();',
      "Keep startWorker out",
    ],
  ])("a config file that %s stops the worker at its start", async (_, text, reason) => {
    const site = createSite(await store.create(), `{ name: "report", isolation: "process", run() {} }`);
    site.write("other.mjs", text);
    // Run with --eval, which a child must not inherit.
    const source = `import { createWarden } from "jobwarden";
      import config from "./jobwarden.config.mjs";
      const warden = createWarden(config);
      await warden.startWorker({ configFile: "other.mjs" }).catch((error) => console.log(error.message));
      await warden.close();`;
    const script = start(["--input-type=module", "--eval", source], site.options);

    expect((await script.exited).code).toBe(0);
    expect(script.stdout()).toContain(reason);
    expect(await site.workers()).toMatchObject([{ state: "stopped" }]);
  });
});

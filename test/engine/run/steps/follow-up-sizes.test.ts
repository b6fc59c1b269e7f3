import { expect, it } from "vitest";
import { defineJob } from "../../../../src/index.js";
import { describeSqlite, describeStores } from "../../../support/databases.js";
import { spawnNode } from "../../../support/processes.js";
import { numbers } from "../../enqueue/queues.js";
import { openWarden } from "../../wardens.js";

describeStores("many calls of a handler at once", (store) => {
  it("all go through, each with its own answer", async () => {
    const child = defineJob({ name: "child", queue: "other", run() {} });
    const parent = defineJob({
      name: "parent",
      run: (_, ctx) => Promise.all(numbers(80).map((n) => (n % 2 ? ctx.emit(`key ${n}`) : ctx.enqueue(child, n)))),
    });
    const warden = openWarden(await store.create(), { jobs: [parent, child] });
    const { id } = await warden.enqueue(parent);
    await warden.startWorker({ queues: ["default"] });

    const { result } = await warden.reached(id, "succeeded");

    expect(result).toMatchObject(numbers(80).map(() => ({ created: true })));
    const made = await warden.jobs.list({ name: "child" });
    expect(made).toHaveLength(40);
    for (const job of made) expect(result[job.input].id).toBe(job.id);
  });
});

describeSqlite("on a heap of 256 MB", (store) => {
  it.for([
    [
      "a flood of calls",
      "await Promise.all(Array.from({ length: 500_000 }, (_, n) => ctx.enqueue('child', n)));",
      "at most 25,000 calls",
    ],
    [
      "more follow-ups in all than a retry could hold",
      "await ctx.enqueue('child', 0); await ctx.enqueueMany('child', Array(50_000).fill(1));",
      "at most 50,000 jobs",
    ],
  ])("%s is refused", async ([, code, message]) => {
    const { url } = await store.create();
    const worker = spawnNode(
      `import { createWarden, defineJob } from "jobwarden";
      const run = (_, ctx) => (async () => { ${code} })().catch((error) => { console.log(error.message); process.exit(); });
      const jobs = [{ name: "parent", run }, { name: "child", queue: "other", run() {} }].map((job) => defineJob(job));
      const warden = createWarden({ database: ${JSON.stringify(url)}, jobs, logger: false });
      await warden.enqueue("parent");
      await warden.workOnce({ queues: ["default"] });`,
      { env: { NODE_OPTIONS: "--max-old-space-size=256" } },
    );

    expect(await worker.exited).toEqual({ code: 0, signal: null });
    expect(worker.stdout()).toContain(message);
  });
});

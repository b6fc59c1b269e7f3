import { expect, test } from "vitest";
import { createProject } from "../../cli/project.js";
import { numbers, refusal } from "../../engine/enqueue/queues.js";
import { describeStores } from "../../support/databases.js";
import { openImport } from "./imports.js";

describeStores("looking at batches", (store) => {
  async function twoBatches() {
    const database = await store.create();
    const warden = openImport(database);
    function* broken() {
      yield 1;
      throw new Error("the cursor broke");
    }
    await warden.enqueueBatch("chunk", numbers(5), { chunkSize: 2 });
    await refusal(warden.enqueueBatch("report", broken(), { chunkSize: 1 }));
    return { database, warden };
  }

  test("listBatches gives the newest first, and filters", async () => {
    const { warden } = await twoBatches();
    const ids = async (filter) => (await warden.listBatches(filter)).map(({ id }) => id);

    expect(await warden.listBatches()).toEqual([await warden.getBatch("2"), await warden.getBatch("1")]);
    expect([await ids({ name: "chunk" }), await ids({ state: "incomplete" }), await ids({ limit: 1 })]).toEqual([
      ["1"],
      ["2"],
      ["2"],
    ]);
    await expect(ids({ state: "done" })).rejects.toThrow("listBatches: state");
  });

  test("the commands list batches and show why one stopped", async () => {
    const { database } = await twoBatches();
    const { run, json } = createProject({ database: database.url });

    expect((await run("batches", "list")).stdout).toMatch(/2 +report +incomplete +1 .*\n +1 +chunk +running +5 /);
    expect(await json("batches", "list", "--state", "running")).toMatchObject([{ id: "1", chunks: { total: 3 } }]);
    expect((await run("batches", "show", "2")).stdout).toContain("the cursor broke");
    expect((await run("batches", "show", "9")).stderr).toContain("There is no batch 9.");
  });
});

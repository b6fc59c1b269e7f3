import { expect, test } from "vitest";
import { defineJob, PermanentError } from "../../../src/index.js";
import { describeStores } from "../../support/databases.js";
import { until } from "../../support/wait.js";
import { openWatched } from "../stats/scene.js";

describeStores("the incident of dead letters whose job is renamed", (store) => {
  test.each([
    [[1, 2, 3], /^old: not over\. The job is now named new, and has 3 dead letters\.$/, /dead list --name new`$/],
    [[2], /^old: not over\. The job is now named new, and has 1 dead letter\.$/, /dead list --name new`$/],
    [[], /^old: resolved\. No dead letters are left: 3 succeeded\.$/, /^Nothing to do/],
  ])("ends with the truth when %j fail again", async (failing, summary, firstAction) => {
    const database = await store.create();
    const failsFor = (inputs) => (n) => (inputs.includes(n) ? Promise.reject(new PermanentError("bad")) : null);
    const before = openWatched(database, { jobs: [defineJob({ name: "old", run: failsFor([1, 2, 3]) })] });
    await before.enqueueMany("old", [1, 2, 3]);
    const worker = await before.startWorker();
    const { id } = await before.opened("dead-letters");
    await until(async () => (await before.incidents.list())[0]?.count === 3);
    await worker.stop();

    const after = openWatched(database, {
      jobs: [defineJob({ name: "new", formerly: "old", run: failsFor(failing) })],
    });
    await after.startWorker();
    await until(async () => (await after.dead.list({ name: "new" })).length === 3);
    await after.dead.requeue({ incident: id });

    expect(await after.resolved("dead-letters")).toMatchObject({
      id,
      summary: expect.stringMatching(summary),
      firstAction: expect.stringMatching(firstAction),
    });
  });
});

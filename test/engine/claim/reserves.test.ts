import { expect, test } from "vitest";
import { defineJob } from "../../../src/index.js";
import { describeStores } from "../../support/databases.js";
import { until } from "../../support/wait.js";
import { openWarden } from "../wardens.js";
import { gauge, times } from "./gauge.js";

describeStores("reserves under the global cap", (store) => {
  async function scene(names, globalConcurrency) {
    const seen = gauge();
    const jobs = [...names, "plain"].map((name) => defineJob({ name, queue: name, run: () => seen.run(name, "all") }));
    const queues = Object.fromEntries(names.map((name) => [name, { reserve: 2 }]));
    const warden = openWarden(await store.create(), { jobs, queues, globalConcurrency });
    const start = () => Promise.all(times(2, () => warden.startWorker({ concurrency: 60 })));
    return { seen, warden, start };
  }

  test.for([4, 7])("each of %i queues gets its places, however full the others are", async (count) => {
    const names = times(count, (index) => `q${index}`);
    const cap = 2 * count + 3;
    const { seen, warden, start } = await scene(names, cap);
    for (const name of ["plain", "q0", "q1"]) await warden.enqueueMany(name, times(12));
    await start();
    await until(() => seen.now.all >= 7);

    for (const name of names.slice(2)) {
      await warden.enqueueMany(name, times(3));
      await until(() => seen.now[name] === 2);
    }
    expect(seen.now.all).toBe(cap);
    expect(Math.min(seen.now.q0, seen.now.q1)).toBeGreaterThanOrEqual(2);
    seen.openAll();
    await until(() => seen.started.length === 36 + 3 * (count - 2));
    expect(seen.peak.all).toBe(cap);
    expect(seen.peak.plain).toBeLessThanOrEqual(3);
  });

  test("a queue refills its own place at once while another waits for an open one", async () => {
    const { seen, warden, start } = await scene(["a", "b"], 5);
    await warden.enqueueMany("plain", times(5), { priority: 10 });
    await start();
    await until(() => seen.now.plain === 1);
    await warden.enqueueMany("a", times(5));
    for (const started of [3, 4, 5]) {
      await until(() => seen.started.length === started);
      seen.finish("a");
    }
    expect(seen.peak).toMatchObject({ plain: 1, a: 2 });
    seen.openAll();
  });

  test("an override below the reserves still lets a queue without one run", async () => {
    const { seen, warden, start } = await scene(["a", "b"], 10);
    await warden.limit({ all: true }, 2);
    await warden.enqueueMany("plain", times(3));
    await start();
    await until(() => seen.now.plain === 1);
    seen.openAll();
  });
});

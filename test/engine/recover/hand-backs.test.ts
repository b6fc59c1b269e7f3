import { expect, test } from "vitest";
import { defineJob, TransientError } from "../../../src/index.js";
import { describeStores } from "../../support/databases.js";
import { until } from "../../support/wait.js";
import { aborted, openWarden, outcomesOf } from "../wardens.js";

describeStores("a job that outlasts its workers", (store) => {
  /** `work` is what the handler does in each run before it waits to be stopped. */
  async function scene(work = (_ctx, _run): unknown => undefined) {
    let [runs, waits] = [0, 0];
    const job = defineJob({
      name: "export",
      retry: { backoff: [0] },
      async run(_, ctx) {
        await work(ctx, ++runs);
        waits++;
        await aborted(ctx.signal);
      },
    });
    const warden = openWarden(await store.create(), { jobs: [job] });
    const { id } = await warden.enqueue(job);
    async function handBack(times) {
      for (let left = times; left > 0; left--) {
        const before = waits;
        const hurry = new AbortController();
        const single = left === 1;
        const running = single ? warden.workOnce({ signal: hurry.signal }) : warden.startWorker();
        await until(() => waits > before);
        hurry.abort();
        await (single ? running : (await running).stop({ timeout: 0 }));
      }
      return warden.getJob(id);
    }
    return { warden, id, handBack };
  }

  test("becomes a dead letter at its third hand-back, and the alert says that it does not fit", async () => {
    const { warden, id, handBack } = await scene((ctx, run) => ctx.progress({ done: run }));
    const job = await handBack(3);
    expect([job.state, outcomesOf(job)]).toEqual(["dead", Array(3).fill("interrupted")]);
    expect(warden.alerts.at(-1).data.topError).toMatch(/DoesNotFit.*does not fit/);

    await warden.jobs.restart(id);
    expect(await handBack(1)).toMatchObject({ state: "queued" });
  });

  test.for([
    ["a step", (ctx, run) => run === 3 && ctx.step("Part", () => {})],
    ["a checkpoint", (ctx, run) => run === 3 && ctx.progress({ checkpoint: run })],
    ["a failure", (_, run) => run === 3 && Promise.reject(new TransientError("later"))],
  ])("starts counting again after %s", async ([, work]) => {
    expect(await (await scene(work)).handBack(4)).toMatchObject({ state: "queued" });
  });

  test.for([
    ["a step that is replayed", (ctx) => ctx.step("Part", () => {})],
    ["the same checkpoint", (ctx) => ctx.progress({ checkpoint: "start" })],
  ])("has got no further with %s", async ([, work]) => {
    expect(await (await scene(work)).handBack(4)).toMatchObject({ state: "dead" });
  });
});

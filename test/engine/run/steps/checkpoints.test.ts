import { expect, it } from "vitest";
import { defineJob, TransientError } from "../../../../src/index.js";
import { describeStores } from "../../../support/databases.js";
import { openWarden } from "../../wardens.js";
import { atOnce } from "./workers.js";

/** Three rounds from the checkpoint. */
async function loop(ctx, round) {
  for (let at = Number(ctx.checkpoint ?? 0); at < 3; at++) {
    await round(at);
    ctx.progress({ checkpoint: at + 1 });
  }
}

describeStores("a checkpoint that two loops read", (store) => {
  async function end(run) {
    const job = defineJob({ name: "job", retry: atOnce, run });
    const warden = openWarden(await store.create(), { jobs: [job] });
    const { id } = await warden.enqueue(job);
    await warden.startWorker();
    const { state, attempts } = await warden.reached(id, ({ endedAt }) => endedAt);
    return { state, error: attempts.at(-1).error?.message };
  }

  it.for([
    ["outside steps", (_ctx, run) => run()],
    ["in the step around it", (ctx, run) => ctx.step("All", run)],
  ])("is refused to a step when a loop %s has saved it", async ([, place]) => {
    const ended = await end((_, ctx) =>
      place(ctx, async () => {
        await loop(ctx, () => {});
        await ctx.step("Import", () => loop(ctx, () => {}));
      }),
    );
    expect(ended).toEqual({ state: "dead", error: expect.stringContaining('Step "Import" reads ctx.checkpoint') });
  });

  it("does not give a step's position to the code outside it on a retry", async () => {
    const [outside, rows] = [[], []];
    const ended = await end(async (_, ctx) => {
      outside.push(ctx.checkpoint);
      await ctx.step("Import", () =>
        loop(ctx, (row) => {
          if (row === 2 && ctx.attempt === 1) throw new TransientError("again");
          rows.push(row);
        }),
      );
    });
    expect([ended.state, outside, rows]).toEqual(["succeeded", [undefined, undefined], [0, 1, 2]]);
  });

  it("is shared with a step that only looks at what it has saved", async () => {
    const rows = [];
    const ended = await end(async (_, ctx) => {
      const start = ctx.checkpoint ?? 0;
      await ctx.step("Import", () => {
        for (let row = start; row < 3; row++) {
          if (row === 2 && ctx.attempt === 1) throw new TransientError("again");
          ctx.progress({ checkpoint: row + 1 });
          rows.push(ctx.checkpoint);
        }
      });
    });
    expect([ended.state, rows]).toEqual(["succeeded", [1, 2, 3]]);
  });

  it("is shared when only one of the two reads it", async () => {
    const starts = [];
    const ended = await end(async (_, ctx) => {
      if (ctx.attempt === 1) ctx.progress({ checkpoint: 1 });
      else starts.push(ctx.checkpoint);
      if (ctx.attempt > 1) return;
      await ctx.step("Read", () => starts.push(ctx.checkpoint));
      await ctx.step("Save", () => {
        ctx.progress({ checkpoint: 2 });
        throw new TransientError("again");
      });
    });
    expect([ended.state, starts]).toEqual(["succeeded", [1, 2]]);
  });
});

import { randomUUID } from "node:crypto";
import { expect, it, onTestFinished, vi } from "vitest";
import { defineJob, PermanentError, TransientError } from "../../../../src/index.js";
import { describeStores } from "../../../support/databases.js";
import { openWarden } from "../../wardens.js";
import { atOnce } from "./workers.js";

const failFirst = (ctx) => {
  if (ctx.attempt === 1) throw new TransientError("502");
};

describeStores("follow-up jobs", (store) => {
  /** The follow-ups that the parent has made by its end, oldest first. They have no worker. */
  async function madeBy(run) {
    const child = defineJob({ name: "child", queue: "other", run() {} });
    const parent = defineJob({
      name: "parent",
      retry: atOnce,
      run: (_, ctx) => run(ctx, (input) => ctx.enqueue(child, input)),
    });
    const warden = openWarden(await store.create(), { jobs: [parent, child] });
    const { id } = await warden.enqueue(parent);
    await warden.startWorker({ queues: ["default"] });
    await warden.reached(id, (job) => job.endedAt);
    return (await warden.jobs.list({ name: "child" })).toSorted((a, b) => Number(a.id) - Number(b.id));
  }

  it.for([
    ["a Date", () => new Date(Date.now())],
    ["epoch milliseconds", () => Date.now()],
    ["epoch seconds", () => Math.floor(Date.now() / 1000)],
    ["a time in a text", () => `paid at ${new Date(Date.now()).toISOString()}`],
    ["tomorrow's expiry", () => new Date(Date.now() + 86_400_000)],
  ])("one that holds %s is made once", async ([, time]) => {
    const realNow = Date.now;
    const clock = vi.spyOn(Date, "now");
    onTestFinished(() => clock.mockRestore());
    const made = await madeBy(async (ctx, enqueue) => {
      await enqueue({ order: 7, due: new Date("2031-05-01T00:00:07Z"), at: time() });
      if (ctx.attempt === 1) clock.mockImplementation(() => realNow() + 17_000);
      failFirst(ctx);
    });
    expect(made.map(({ state }) => state)).toEqual(["queued"]);
  });

  it.for([
    ["a UUID", (n) => `5f1c9e2a-7b3d-4c8e-9a10-2d6f8b4e7c3${n}`],
    ["a fraction", (n) => 0.1234567890123 * n],
  ])("one that differs only in %s does not run without a person", async ([, random]) => {
    const made = await madeBy(async (ctx, enqueue) => {
      await enqueue({ order: 7, nonce: random(ctx.attempt) });
      failFirst(ctx);
    });
    expect(made).toMatchObject([
      { state: "queued" },
      { state: "dead", deadReason: "review", note: expect.stringContaining(`from job ${made[0].id}`) },
    ]);
  });

  it("one that differs in a random value on every retry runs only once", async () => {
    const made = await madeBy(async (ctx, enqueue) => {
      await enqueue({ order: 7, token: randomUUID() });
      if (ctx.attempt < 3) throw new TransientError("502");
    });
    expect(made.map(({ state }) => state)).toEqual(["queued", "dead", "dead"]);
  });

  it.for<[string, number, (row: number) => unknown]>([
    ["an id", 1, () => ({ id: randomUUID() })],
    ["a message's id", 1, () => ({ messageId: randomUUID() })],
    ["a phone number", 1, (row) => ({ to: `+1415555010${row}` })],
    ["a number that reads as a time", 1, (row) => ({ order: 1_000_000_000 + row })],
    ["a day", 1, (row) => ({ day: new Date(new Date().setUTCHours(24 * row, 0, 0, 0)) })],
    ["a random value of any name", 2, () => ({ file: `uploads/${randomUUID()}.png` })],
    ["nothing but a random value", 2, () => randomUUID()],
  ])("a retry that asks for the rows that are left, by %s, has them all run", async ([, failAfter, inputOf]) => {
    const left = [1, 2, 3, 4];
    const made = await madeBy(async (ctx, enqueue) => {
      for (let row = left.shift(); row; row = left.shift()) {
        await enqueue(inputOf(row));
        if (row === failAfter) failFirst(ctx);
      }
    });
    expect(made.map(({ state }) => state)).toEqual(Array(4).fill("queued"));
  });

  it.for([
    ["numbers", [1, 2, 3]],
    ["random ids", [randomUUID(), randomUUID(), randomUUID()]],
  ])("a retry that asks for other users, by %s, loses none", async ([, users]) => {
    const left = [...users];
    const made = await madeBy(async (ctx, enqueue) => {
      while (left.length > 0) {
        await enqueue({ userId: left.shift(), at: new Date() });
        failFirst(ctx);
      }
    });
    expect(made.map(({ state, input }) => [state, input.userId])).toEqual(users.map((user) => ["queued", user]));
  });

  it.for([0, 1, 3])(
    "equal ones in a loop with a checkpoint are each made once, after a failure at row %i",
    async (failing) => {
      const made = await madeBy(async (ctx, enqueue) => {
        await enqueue("started");
        await ctx.step("Import", async () => {
          for (let row = Number(ctx.checkpoint ?? 0); row < 6; row++) {
            await enqueue("stamp");
            if (row === failing) failFirst(ctx);
            ctx.progress({ checkpoint: row + 1 });
          }
        });
      });
      expect(made.map(({ input }) => input)).toEqual(["started", ...Array(6).fill("stamp")]);
    },
  );

  it("each run between snoozes makes its own, and a retry of that run does not", async () => {
    let runs = 0;
    const made = await madeBy(async (ctx, enqueue) => {
      await ctx.step("Welcome", () => enqueue("welcome"));
      await enqueue("reminder");
      if (++runs === 2) throw new TransientError("502");
      return runs < 4 ? ctx.snooze(0) : undefined;
    });
    expect(made.map(({ input }) => input)).toEqual(["welcome", "reminder", "reminder", "reminder"]);
  });

  it("one that is asked for before a permanent error stands", async () => {
    const made = await madeBy((_, enqueue) => enqueue("apology").then(() => Promise.reject(new PermanentError("401"))));
    expect(made).toMatchObject([{ state: "queued" }]);
  });
});

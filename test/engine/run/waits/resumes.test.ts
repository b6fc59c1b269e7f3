import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { defineJob } from "../../../../src/index.js";
import { describeStores } from "../../../support/databases.js";
import { until } from "../../../support/wait.js";
import { openWarden } from "../../wardens.js";

const lastError = (job) => job.attempts.at(-1).error;
const hasEnded = ({ state }) => state === "succeeded" || state === "dead";

describeStores("a handler that differs at a resume", (store) => {
  /** `sent` has the inputs with which the job "mail" has run. */
  async function start(run) {
    const sent = [];
    const mail = defineJob({
      name: "mail",
      run(input) {
        sent.push(input);
        return input;
      },
    });
    const database = await store.create();
    const warden = openWarden(database, { jobs: [mail, defineJob({ name: "main", run: (_, ctx) => run(ctx) })] });
    const worker = await warden.startWorker();
    const { id } = await warden.enqueue("main", {});
    return { warden, worker, database, id, sent, ended: () => warden.reached(id, hasEnded) };
  }

  test("a loop that a checkpoint carries on is refused a new wait at 50,000 steps on record", async () => {
    const { warden, database, id, ended } = await start(async (ctx) => {
      for (let round = ctx.checkpoint ?? 0; ; round++) {
        await ctx.sleep(`Rest ${round}`, "1d");
        ctx.progress({ checkpoint: round + 1 });
      }
    });
    await warden.reached(id, "suspended");
    await database.query(`
      with recursive rounds(n) as (select 1 union all select n + 1 from rounds where n < 49999)
      insert into jobwarden.journal (job_id, kind, name, position, at_most_once, value, started_at, ended_at)
      select ${id}, 'step', 'Earlier ' || n, n + 1, 0, '{}', 0, 0 from rounds`);
    await warden.jobs.wake(id);
    expect(lastError(await ended()).message).toContain('"Rest 1" cannot wait, since the job has 50,000 steps');
  });

  test("a wait in a callback that nobody awaits makes a dead letter", async () => {
    const { ended } = await start((ctx) => void [1, 2].map(async (n) => await ctx.sleep(`Rest ${n}`, "1h")));
    expect(lastError(await ended()).message).toContain('without waiting for "Rest 1"');
  });

  test.each([
    ["fewer", ["bo"]],
    ["reordered", ["bo", "ann"]],
  ])("callMany gives no results for %s inputs, and calls anew from that step", async (_, later) => {
    let runs = 0;
    const { warden, id, ended } = await start((ctx) => ctx.callMany("Bill", "mail", runs++ ? later : ["ann", "bo"]));
    expect(lastError(await ended())).toMatchObject({ type: "WaitChanged", step: "Bill" });
    expect((await warden.why(id)).findings[0].next.join()).toContain("--from-step");

    await warden.dead.requeue({ ids: [id], fromStep: "Bill" });
    expect((await warden.reached(id, "succeeded")).result).toEqual(later);
  });

  test("the present time in callMany's inputs is no change", async () => {
    let runs = 0;
    const { ended } = await start((ctx) => ctx.callMany("Bill", "mail", [{ at: new Date(Date.now() + runs++) }]));
    expect((await ended()).state).toBe("succeeded");
  });

  test("a wait of another kind under the same name is named as that", async () => {
    let runs = 0;
    const { ended } = await start((ctx) =>
      runs++ ? ctx.waitFor("Go", "go", { timeout: "1d" }) : ctx.sleep("Go", 200),
    );
    expect(lastError(await ended()).message).toContain("another kind of wait");
  });

  test("emit and enqueue give the same created at each resume", async () => {
    const { ended } = await start(async (ctx) => {
      const answers = [
        await ctx.emit("claimed"),
        await ctx.emit("claimed"),
        await ctx.enqueue("mail", 1, { key: "one", delay: "1h" }),
        await ctx.enqueue("mail", 2, { key: "one", delay: "1h" }),
      ];
      await ctx.call("Send", "mail", 3);
      await ctx.sleep("Rest", 100);
      return answers.map(({ created }) => created);
    });
    expect((await ended()).result).toEqual([true, false, true, false]);
  });

  test.each([
    ["a name that changes", (ctx) => ctx.call(`Send ${randomUUID()}`, "mail", 0)],
    [
      "a checkpoint before the wait",
      async (ctx) => {
        for (let n = ctx.checkpoint ?? 0; n < 3; n++) {
          ctx.progress({ checkpoint: n + 1 });
          await ctx.call(`Send ${n}`, "mail", n);
        }
      },
    ],
  ])("%s stops the job for review", async (_, run) => {
    const { warden, sent, ended } = await start(run);
    const job = await ended();
    expect([job.deadReason, sent]).toEqual(["review", [0]]);
    expect(lastError(job).message).toContain("without coming back to it");
    expect((await warden.jobs.list({ name: "mail" })).length).toBe(1);
  });

  test("a loop that polls may go on to another wait", async () => {
    let looks = 0;
    const { ended } = await start(async (ctx) => {
      for (let round = 0; looks++ < 1; round++) await ctx.sleep(`Poll ${round}`, 200);
      return await ctx.call("Send", "mail", 7);
    });
    expect((await ended()).result).toBe(7);
  });

  test("a follow-up with a new id at each resume runs once", async () => {
    const { warden, sent, ended } = await start(async (ctx) => {
      await ctx.enqueue("mail", { id: randomUUID() });
      await ctx.sleep("Rest", 200);
      await ctx.enqueue("mail", { id: "after" });
    });
    await ended();
    await until(() => sent.some(({ id }) => id === "after"));
    expect(sent).toHaveLength(2);
    expect((await warden.dead.list()).map(({ deadReason }) => deadReason)).toEqual(["review"]);
  });

  test("a time that has passed by the replay is no error", async () => {
    const due = Date.now() + 300;
    const { ended } = await start(async (ctx) => {
      await ctx.sleep("Until due", due - Date.now());
      await ctx.sleep("A little more", 50);
    });
    expect((await ended()).state).toBe("succeeded");
  });

  test("an event after the timeout is too late, also if no worker ran in between", async () => {
    const { warden, worker, database, id, ended } = await start((ctx) =>
      ctx.waitFor("Go", "go", { timeout: "1h", optional: true }),
    );
    await warden.reached(id, "suspended");
    await worker.stop();
    await database.query("update jobwarden.waits set ends_at = started_at - 1");
    await warden.emit("go", 5);
    await warden.startWorker();
    expect(await ended()).toMatchObject({ state: "succeeded", result: null });
  });
});

import { expect, it } from "vitest";
import { readStreak } from "../../../src/features/stats/rules/queries.js";
import { defineJob, TransientError } from "../../../src/index.js";
import { describeStores } from "../../support/databases.js";
import { openWatched, quickRounds, times, withStore } from "./scene.js";

const ends = {
  sleeps: (ctx) => ctx.sleep("Next", "3d"),
  snoozes: (ctx) => ctx.snooze("3d"),
  "dismisses itself": (ctx) => ctx.dismiss("not needed"),
};

function fail() {
  throw new TransientError("blip");
}

async function scene(store, run, thresholds) {
  const database = await store.create();
  const job = defineJob({ name: "drip", retry: { backoff: ["1h"] }, run });
  const warden = openWatched(database, { jobs: [job], rules: { "failure-rate": thresholds } });
  const ended = (id, attempts) => warden.reached(id, (each) => each.attempts[attempts - 1]?.outcome);
  async function start(n) {
    const { id } = await warden.enqueue(job, n);
    await ended(id, 1);
    return id;
  }
  return { database, warden, ended, start };
}

/** Sends a mail, which fails for the inputs that `fails` picks, and then ends its attempt. */
const mailAnd = (end, fails) => async (n, ctx) => {
  await ctx.step("Mail", () => (fails(n) ? fail() : null));
  return end(ctx);
};

describeStores("the failures of a job that does not end in a success", (store) => {
  it.each(Object.entries(ends))("are no trouble if they are few, and it otherwise %s", async (_, end) => {
    const run = mailAnd(end, (n) => n % 10 === 9);
    const { database, warden, start } = await scene(store, run, { inARow: 3, minFailures: 3 });
    await warden.startWorker();
    for (let n = 0; n < 40; n++) await start(n);
    await quickRounds(database);
    expect(await withStore(database, (db) => db.read(() => readStreak("drip", 0, 10)))).toMatchObject({ failures: 1 });
    expect(await warden.incidentRules()).toEqual([]);
    expect(await warden.stats.troubles()).toEqual([]);
  });

  it.each(Object.entries(ends))("are told as a share of all attempts, until it %s again", async (_, end) => {
    const run = mailAnd(end, (n) => n >= 6 && n < 10);
    const { warden, start } = await scene(store, run, { minFailures: 4 });
    await warden.startWorker();
    for (let n = 0; n < 10; n++) await start(n);
    expect((await warden.opened("failure-rate")).summary).toContain("4 of 10 attempts failed");
    await warden.enqueueMany(
      "drip",
      times(10, () => 0),
    );
    await warden.resolved("failure-rate");
  });

  it("are reported if all fail after their wait, however many others begin to wait", async () => {
    async function run(_, ctx) {
      await ctx.step("Load", () => 1);
      await ctx.sleep("Pause", "3d");
      await ctx.step("Mail", fail);
    }
    const { database, warden, start, ended } = await scene(store, run, { inARow: 3 });
    await warden.startWorker();
    for (let n = 0; n < 3; n++) {
      const id = await start(n);
      await database.query(`update jobwarden.waits set ends_at = 1 where job_id = ${id}`);
      await database.query(`update jobwarden.jobs set run_at = 0, suspended = 0 where id = ${id}`);
      await ended(id, 2);
    }
    for (let n = 0; n < 12; n++) await start(n);
    expect((await warden.opened("failure-rate")).summary).toContain("keeps failing");
    await quickRounds(database);
    expect(await warden.incidents.list({ open: true })).toMatchObject([{ rule: "failure-rate" }]);
  });
});

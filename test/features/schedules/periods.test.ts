import { expect, test } from "vitest";
import { defineJob, PermanentError, TransientError } from "../../../src/index.js";
import { describeStores } from "../../support/databases.js";
import { gate, until } from "../../support/wait.js";
import { kit, secondsIn } from "../../testing/kit.js";
import { ERA, openScene, publishOnce, setBack } from "./scene.js";

/** A job that is due every minute, and notes the minutes from `since` to `at` of each run that succeeds. */
async function meter(act, config = {}) {
  const periods = [];
  const job = defineJob({
    name: "meter",
    retry: { backoff: ["100s"] },
    run(_, ctx) {
      const { since, at } = ctx.tick;
      const result = act(secondsIn(at) / 60, ctx);
      periods.push([since && secondsIn(since) / 60, secondsIn(at) / 60]);
      return result;
    },
  });
  return { periods, warden: await kit({ jobs: [job], schedules: { meter: { job, every: "1m" } }, ...config }) };
}

test("since covers the ticks that were skipped during a retry, and those that died", async () => {
  const { warden, periods } = await meter((minute, ctx) => {
    if (minute === 2 && ctx.attempt === 1) throw new TransientError("502", { retryAfter: "150s" });
    if (minute === 6) throw new PermanentError("401");
  });

  await warden.advance("7m");

  expect(periods.slice(0, 2)).toEqual([
    [null, 1],
    [1, 2],
  ]);
  expect(periods.slice(2)).toEqual([
    [2, 5],
    [5, 7],
  ]);
});

test("a dead tick that is requeued after a later one has succeeded has nothing left to cover", async () => {
  let broken = true;
  const { warden, periods } = await meter((minute) => {
    if (minute === 2 && broken) throw new PermanentError("401");
  });
  await warden.advance("3m");

  broken = false;
  await warden.dead.requeue({ all: true });
  await warden.advance("1m");

  expect(periods.map(String)).toEqual([",1", "1,3", "2,2", "3,4"]);
});

describeStores("a schedule's periods", (store) => {
  test("since counts a dead tick that succeeded when it was requeued, also once its job is pruned", async () => {
    const database = await store.create();
    const seen = [];
    const run = (_, { tick }) => {
      if (seen.push(tick) === 1) throw new PermanentError("401");
    };
    const scene = openScene(database, { nightly: { every: ERA } }, { run, retention: { succeeded: "0s" } });
    await scene.startWorker();
    const { id } = await scene.schedules.run("nightly");
    await until(async () => (await database.query("select 1 from jobwarden.ticks where outcome = 'dead'")).length > 0);
    await scene.dead.requeue({ ids: [id] });
    await until(async () => !(await scene.getJob(id)));

    await scene.schedules.run("nightly");
    await until(async () => seen.length === 3 && (await scene.jobs.list()).length === 0);
    await database.query("delete from jobwarden.ticks");
    await scene.schedules.run("nightly");

    await until(() => seen.length === 4);
    expect(seen.map((tick) => tick.since)).toEqual([null, null, seen[0].at, seen[2].at]);
  });

  test("a run by hand does not take the place of the tick that waits for a worker", async () => {
    const database = await store.create();
    const scene = openScene(database, { nightly: { every: ERA } });
    await publishOnce(scene);
    const [tick] = await setBack(database, 1);
    const watchdog = await scene.startWatchdog();
    await until(async () => (await scene.jobs.list()).length === 1);
    await watchdog.stop();

    const { at } = await scene.schedules.run("nightly");
    await scene.startWorker();

    await until(() => scene.ran.includes(Date.parse(at)));
    expect(scene.ran).toEqual([tick, Date.parse(at)]);
  });

  test("a tick that falls due during a run by hand waits for it", async () => {
    const database = await store.create();
    const held = gate();
    const scene = openScene(database, { nightly: { every: ERA, grace: ERA } }, { run: () => held.promise });
    await scene.startWorker();
    const { at } = await scene.schedules.run("nightly");
    await until(() => scene.ran.length === 1);

    const [tick] = await setBack(database, 1);
    await scene.shown("nightly", ({ ticks }) => ticks.some(({ state }) => state === "waiting"));
    held.open();

    await until(() => scene.ran.length === 2);
    expect(scene.ran).toEqual([Date.parse(at), tick]);
  });
});

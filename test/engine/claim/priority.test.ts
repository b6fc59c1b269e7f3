import { monitorEventLoopDelay } from "node:perf_hooks";
import { describe, expect, onTestFinished, test } from "vitest";
import { Lanes } from "../../../src/engine/claim/lanes.js";
import { defineJob, TransientError } from "../../../src/index.js";
import { describeSqlite, describeStores } from "../../support/databases.js";
import { until } from "../../support/wait.js";
import { openWarden } from "../wardens.js";
import { gauge, times } from "./gauge.js";

describeStores("priority", (store) => {
  const pair = (seen) =>
    ["bulk", "urgent"].map((name) => defineJob({ name, queue: name, run: () => seen.run(name, "all") }));

  test("a queue's priority comes before its jobs' own", async () => {
    const seen = gauge();
    seen.openAll();
    const [bulk, urgent] = pair(seen);
    const warden = openWarden(await store.create(), { jobs: [bulk, urgent], queues: { urgent: { priority: 1 } } });
    await warden.enqueueMany(bulk, [1, 2], { priority: 32_767 });
    await warden.enqueueMany(urgent, [1, 2], { priority: -32_768 });

    await warden.startWorker({ concurrency: 1 });

    await until(() => seen.started.length === 4);
    expect(seen.started).toEqual(["urgent", "urgent", "bulk", "bulk"]);
  });

  test.each([
    ["a worker's slots", {}, 4],
    ["the global cap", { globalConcurrency: 4 }, 20],
  ])("a reserve keeps urgent work starting while bulk work fills %s", async (_, config, concurrency) => {
    const seen = gauge();
    const [bulk, urgent] = pair(seen);
    const warden = openWarden(await store.create(), {
      jobs: [bulk, urgent],
      queues: { urgent: { reserve: 1 } },
      ...config,
    });
    await warden.enqueueMany(bulk, times(30));
    await warden.startWorker({ concurrency });
    await until(() => seen.now.bulk === 3);

    await warden.enqueueMany(urgent, times(5));

    await until(() => seen.now.urgent === 1);
    seen.openAll();
    await until(() => seen.started.length === 35);
    expect(seen.peak).toMatchObject({ bulk: 3, all: 4 });
  });

  test("a queue with a reserve leaves another's alone under the global cap", async () => {
    const seen = gauge();
    const [bulk, urgent] = pair(seen);
    const queues = { bulk: { reserve: 1 }, urgent: { reserve: 2 } };
    const warden = openWarden(await store.create(), { jobs: [bulk, urgent], queues, globalConcurrency: 4 });
    await warden.enqueueMany(bulk, times(10));
    await warden.startWorker({ concurrency: 20 });
    await until(() => seen.now.bulk >= 2);

    await warden.enqueueMany(urgent, times(2));

    await until(() => seen.now.urgent === 2);
    expect(seen.peak.bulk).toBe(2);
    seen.openAll();
  });

  test("a job type that takes the last place with its last job keeps no place afterwards", async () => {
    const seen = gauge();
    const [bulk, urgent] = pair(seen);
    const database = await store.create();
    const warden = openWarden(database, { jobs: [bulk, urgent], globalConcurrency: 1 });
    await warden.enqueue(urgent);

    await warden.startWorker();

    await until(() => seen.now.urgent === 1);
    expect(await database.query("select key from jobwarden.gates where mark_name is not null")).toEqual([]);
    seen.openAll();
  });

  test("another service that sets no limits lifts none", async () => {
    const seen = gauge();
    const database = await store.create();
    const [capped, other] = ["capped", "other"].map((name) => defineJob({ name, run: () => seen.run("all") }));
    const first = openWarden(database, { jobs: [capped], queues: { default: { concurrency: 1 } } });
    const second = openWarden(database, { jobs: [other] });
    await first.startWorker();
    await second.startWorker();
    seen.openAll();

    await second.enqueueMany(other, times(10));

    await until(() => seen.started.length === 10);
    expect(seen.peak.all).toBe(1);
  });

  test("a queue outside its window waits, and one inside it runs", async () => {
    const clock = (hours) => new Date(Date.now() + (hours + 9) * 3_600_000).toISOString().slice(11, 16);
    const timeZone = "Asia/Tokyo";
    const seen = gauge();
    seen.openAll();
    const [bulk, urgent] = pair(seen);
    const queues = {
      bulk: { window: { from: clock(1), to: clock(-1), timeZone }, priority: 1 },
      urgent: { window: { from: clock(-1), to: clock(1), timeZone } },
    };
    const warden = openWarden(await store.create(), { jobs: [bulk, urgent], queues });
    await warden.enqueue(bulk);
    const { id } = await warden.enqueue(urgent);

    await warden.startWorker();

    await warden.reached(id, "succeeded");
    expect(seen.started).toEqual(["urgent"]);
  });

  test("a retry that waited all day for its window keeps its deadline", async () => {
    const clock = (time) => new Date(time).toISOString().slice(11, 19);
    const run = (_, ctx) => ctx.attempt === 3 || Promise.reject(new TransientError("busy"));
    const job = defineJob({ name: "nightly", retry: { backoff: [1], deadline: "2h" }, run });
    const window = { from: clock(Date.now() - 60_000), to: clock(Date.now() + 3_600_000) };
    const database = await store.create();
    const warden = openWarden(database, { jobs: [job], queues: { default: { window } } });
    const { id } = await warden.enqueue(job);
    const yesterday = Date.now() - 20 * 3_600_000;
    await database.query(
      `update jobwarden.jobs set attempts = 1, first_attempt_at = ${yesterday}, run_at = ${yesterday}`,
    );

    await warden.startWorker();

    expect((await warden.reached(id, (each) => /succeeded|dead/.test(each.state))).state).toBe("succeeded");
  });
});

// The worker decides this, whatever the store.
describeSqlite("a window", (store) => {
  test("a job starts when its window opens, and not before", async () => {
    const stalls = monitorEventLoopDelay();
    stalls.enable();
    onTestFinished(() => void stalls.disable());
    const opensAt = Math.ceil(Date.now() / 1_000) * 1_000 + 2_000;
    const clock = (time) => new Date(time).toISOString().slice(11, 19);
    const job = defineJob({ name: "nightly", run() {} });
    const window = { from: clock(opensAt), to: clock(opensAt + 3_600_000) };
    const warden = openWarden(await store.create(), { jobs: [job], queues: { default: { window } } });
    const { id } = await warden.enqueue(job);

    await warden.startWorker();

    const { attempts } = await warden.reached(id, "succeeded");
    // A worker's estimate of the database's clock errs ahead by up to one round trip, which a stall makes longer.
    expect(Date.parse(attempts[0].startedAt)).toBeGreaterThan(opensAt - 500 - stalls.max / 1e6);
  });
});

describe("starvation", () => {
  /** One slot, and one start each second from lanes that never run dry. */
  function starts(ranks, seconds) {
    const lanes = new Lanes();
    for (const rank of ranks) lanes.hear({ name: "job", rank, runAt: 0, id: "1" });
    return times(seconds, (second) => {
      const now = second * 1_000;
      const requested = lanes.request(
        now,
        { queuePriority: () => 0, hasFreeSlot: () => true, hasKeys: () => false },
        1,
      );
      lanes.answered(requested, { now, claimed: [{ lane: 0, runAt: 0, id: "1" }], dry: [], held: [], keyed: [] });
      return requested[0].rank;
    });
  }

  test("priority is strict for 30 s, and then one start in ten goes to what was passed over", () => {
    const order = starts([5, 0], 130);

    expect(order.slice(0, 30)).toEqual(times(30, () => 5));
    expect(order.filter((rank) => rank === 0)).toHaveLength(10);
  });

  test("starved priorities take that start in turns", () => {
    const order = starts([5, 1, 0], 130);

    expect([1, 0].map((low) => order.filter((rank) => rank === low).length)).toEqual([5, 5]);
  });
});

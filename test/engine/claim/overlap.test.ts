import { describe, expect, it, onTestFinished, vi } from "vitest";
import { Lanes } from "../../../src/engine/claim/lanes.js";
import { ClaimRequests } from "../../../src/engine/claim/requests.js";
import { slotsLeft } from "../../../src/engine/claim/slots.js";
import { Unsent } from "../../../src/engine/claim/unsent.js";
import { defineJob } from "../../../src/index.js";
import { describePostgres } from "../../support/databases.js";
import { startProxy } from "../../support/proxy.js";
import { until } from "../../support/wait.js";
import { count, heldJob } from "../recover/scene.js";
import { openWarden } from "../wardens.js";
import { gauge, times } from "./gauge.js";

describePostgres("a busy worker with two calls under way", (store) => {
  it("keeps a claim's jobs listed as running until the call that carries them has committed", async () => {
    const database = await store.create();
    const { job, started, finish, runs } = heldJob();
    const warden = openWarden(database, { jobs: [job] });
    const [first] = await warden.enqueueMany(job, times(128));
    await warden.startWorker({ concurrency: 128 });
    await started(128);

    await database.query("begin");
    await database.query(`select from jobwarden.jobs where id = ${first.id} for update`);
    finish();
    await until(async () => (await count(database, "jobwarden.finished")) === 64);
    expect(await count(database, "jobwarden.running")).toBe(64);

    await database.query("commit");
    await until(async () => (await count(database, "jobwarden.claims")) === 0);
    expect(await count(database, "jobwarden.finished where state = 'succeeded'")).toBe(128);
    expect(runs).toHaveLength(128);
  });

  it("reports an outage once, and its end only when it is over", async () => {
    const database = await store.create();
    const proxy = await startProxy(database.url);
    const { job, started, finish } = heldJob();
    const warden = openWarden(proxy, { jobs: [job] });
    await warden.enqueueMany(job, times(128));
    await warden.startWorker({ concurrency: 128 });
    await started(128);
    const levels = () =>
      warden.logs.filter(({ message }) => message.includes("record successes")).map(({ level }) => level);

    proxy.cut();
    finish();
    const request = vi.spyOn(ClaimRequests.prototype, "make");
    onTestFinished(() => request.mockRestore());
    // Each call comes with a claim request: the two that were under way, and three more tries.
    await until(() => request.mock.calls.length >= 5);
    expect(levels()).toEqual(["error"]);
    proxy.restore();
    await until(async () => (await count(database, "jobwarden.finished")) === 128 && levels().length > 1);
    expect(levels()).toEqual(["error", "info"]);
  });

  it.each([
    ["its slots", undefined, 150],
    ["a cap", 100, 100],
  ])("stays within %s, and runs each job once though replies are lost", async (_, globalConcurrency, most) => {
    const database = await store.create();
    const proxy = await startProxy(database.url);
    const meter = gauge();
    const jobs = ["a", "b"].map((name) => defineJob({ name, queue: name, run: (n) => meter.run(name + n, "all") }));
    const warden = openWarden(proxy, { jobs, globalConcurrency, queues: { a: {}, b: { reserve: 20 } } });
    for (const job of jobs) await warden.enqueueMany(job, times(1_500));
    await warden.startWorker({ concurrency: 150 });
    await until(() => meter.now.all === most);
    const lost = times(3, () => proxy.loseReplyTo("jobwarden.exchange_"));
    meter.openAll();
    await Promise.all(lost);

    await until(async () => (await count(database, "jobwarden.finished where attempts = 1")) === 3_000);
    expect(meter.peak.all).toBe(most);
    expect(meter.started).toHaveLength(3_000);
  });
});

describe("what two calls under way share", () => {
  const outlook = { queuePriority: () => 0, hasFreeSlot: () => true, hasKeys: () => false };
  const at = (id) => ({ name: "mail", rank: 0, runAt: 1, id: String(id) });
  const upTo = (id) => ({ now: 2, claimed: [{ lane: 0, ...at(id) }], dry: [], held: [], keyed: [] });

  it("an answer does not move a lane past a job that was heard of after its call left", () => {
    const lanes = new Lanes();
    lanes.hear(at(10));
    const first = lanes.request(2, outlook, 5);
    lanes.hear(at(3));
    lanes.request(2, outlook, 5);
    lanes.answered(first, upTo(14));
    expect(lanes.request(2, outlook, 5)).toMatchObject([{ id: "3" }]);
  });

  it("an answer that was overtaken does not empty a lane in which the later one found jobs", () => {
    const lanes = new Lanes();
    lanes.hear(at(10));
    const [first, second] = [lanes.request(2, outlook, 5), lanes.request(2, outlook, 5)];
    lanes.answered(second, upTo(20));
    lanes.answered(first, { ...upTo(0), claimed: [], dry: [{ lane: 0, nextRunAt: null }] });
    expect(lanes.request(2, outlook, 5)).toMatchObject([{ id: "20" }]);
  });

  it("a queue's own slots that are promised to one call push its running jobs into the shared ones", () => {
    const slots = (own, shared) => ({ own: new Map([["mail", own]]), shared });
    expect(slotsLeft(slots(3, 10), new Map([["mail", 4]]), slots(3, 2))).toEqual(slots(0, 4));
  });

  it("two attempts at one job never travel together, so that refusing one cannot refuse the other", () => {
    const unsent = new Unsent();
    const success = (id, claim) => ({ id, claim, worker: "w", result: null });
    for (const each of [success("1", 1), success("2", 1), success("1", 2)]) unsent.add(each);
    expect(unsent.takeSuccesses(10)).toEqual([success("1", 1), success("2", 1)]);
    expect(unsent.takeSuccesses(10)).toEqual([success("1", 2)]);
  });
});

import { expect, it } from "vitest";
import { DatabaseUnavailableError, defineJob, PermanentError } from "../../../src/index.js";
import { describePostgres, describeStores } from "../../support/databases.js";
import { startProxy } from "../../support/proxy.js";
import { until } from "../../support/wait.js";
import { openWarden, outcomesOf } from "../wardens.js";
import { breakableRoute, complaints, count, heldJob, watchedFor } from "./scene.js";

const mail = defineJob({ name: "mail", run() {} });

/** Resolves once every lease has been expired for this long. */
async function leasesExpiredFor(database, ms) {
  await until(async () => {
    const [{ at }] = await database.query("select max(renewed_at + timeout_ms) as at from jobwarden.workers");
    return Date.now() > Number(at) + ms;
  });
}

describeStores("an outage", (store) => {
  it("is not a death: live workers keep their jobs, and outcomes from meanwhile are written afterwards", async () => {
    const database = await store.create();
    const route = await breakableRoute(store, database);
    const ending = heldJob({ name: "ending" }, (input) => {
      if (input === "fails") throw new PermanentError("refused");
    });
    const lasting = heldJob({ name: "lasting" });
    const wardens = [ending, lasting, lasting].map(({ job }) =>
      openWarden(route, { jobs: [job], workerTimeout: "4s" }),
    );
    const [warden] = wardens;
    const [succeeds, fails] = await warden.enqueueMany(ending.job, ["succeeds", "fails"]);
    const long = await warden.enqueueMany(lasting.job, [1, 2]);
    for (const each of wardens) await each.startWorker({ concurrency: each === warden ? 2 : 1 });
    await Promise.all([ending.started(2), lasting.started(2)]);

    await route.cut();
    ending.finish();
    // Longer than the grace that a lease gets when there was no outage.
    await leasesExpiredFor(database, 1_100);
    await route.restore();
    // One that starts now has seen no outage, and has no backoff to sit out.
    await openWarden(database).startWatchdog();
    await watchedFor(database, 0);
    const undecided = "jobwarden.workers where state = 'live' and renewed_at + timeout_ms <=";
    await until(async () => (await count(database, `${undecided} ${Date.now()}`)) === 0);

    lasting.finish();
    expect(outcomesOf(await warden.reached(fails.id, "dead"))).toEqual(["failed"]);
    for (const { id } of [succeeds, ...long]) {
      expect(outcomesOf(await warden.reached(id, "succeeded"))).toEqual(["succeeded"]);
    }
    expect([ending.runs.length, lasting.runs.length]).toEqual([2, 2]);
    expect(await count(database, "jobwarden.workers where state = 'lost'")).toBe(0);
  });
});

describePostgres("a database that cannot be reached", (store) => {
  it("fails enqueues and status, makes one log line for each task, and then everything recovers", async () => {
    const database = await store.create();
    const proxy = await startProxy(database.url);
    const warden = openWarden(proxy, { jobs: [mail] });
    await warden.startWorker();

    proxy.cut();
    await until(() => proxy.refused() > 10);
    await expect(warden.enqueue(mail)).rejects.toThrow(DatabaseUnavailableError);
    await expect(warden.status()).rejects.toThrow(/database at .*127\.0\.0\.1/);
    const waiting = await openWarden(database).enqueue(mail);
    await until(() => proxy.refused() > 30 && complaints(warden).join().includes("Could not look for jobs"));
    proxy.restore();

    await warden.reached(waiting.id, "succeeded");
    await watchedFor(database, 0);
    expect(await warden.jobs.list()).toHaveLength(1);
    const tasks = complaints(warden).map((message) => message.split(/[;:]/)[0]);
    expect(tasks).toEqual([...new Set(tasks)]);
    await until(() => warden.logs.some((line) => line.message === "Able to look for jobs again."));
  });
});

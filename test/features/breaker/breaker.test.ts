import { expect, test } from "vitest";
import { silentLogger } from "../../../src/base/logger.js";
import { parseTarget } from "../../../src/db/target.js";
import { openStore } from "../../../src/engine/schema/open.js";
import { closeBreaker } from "../../../src/features/breaker/queries.js";
import { defineJob, PermanentError } from "../../../src/index.js";
import { countRows } from "../../alerts/mailer.js";
import { openWarden } from "../../engine/wardens.js";
import { describeStores } from "../../support/databases.js";
import { gate, until } from "../../support/wait.js";
import { scene } from "./scene.js";

describeStores("the breaker", (store) => {
  test("an expired key stops a backlog at once, costs it nothing, and makes one incident", async () => {
    const { service, database, enqueue, start, opened, probed, succeeded, closed, ended, told } = await scene(store);
    service.answer = () => 401;
    await enqueue(60);
    await start(4);

    await opened();
    await probed(4);
    await until(() => told().length > 0);
    const dead = await ended("dead");
    expect(dead).toBeLessThan(3);
    expect(await countRows(database, "jobs where worker is null and attempts > 0")).toBe(0);
    const starts = (await database.query("select started_at from jobwarden.attempts order by started_at")).map((row) =>
      Number(row.started_at),
    );
    // Two errors before it opens, and one job in each of the eight slots. All later ones are probes.
    for (let index = 11; index < starts.length; index++) {
      expect(starts[index] - starts[index - 1]).toBeGreaterThanOrEqual(70);
    }
    expect(told()[0].data).toMatchObject({
      subject: "sync",
      summary: expect.stringMatching(
        /^sync: the breaker opened at .* holds (58|59|60) jobs\. Top error: auth \(HTTP 401\)\.$/,
      ),
      owner: "Support",
      refs: expect.arrayContaining([{ account: expect.any(String) }]),
      firstAction: expect.stringMatching(/^Check the credential.*jobwarden resume sync/),
      systemAction: expect.stringContaining("One job tries every 100 ms"),
    });

    service.answer = () => 200;
    await succeeded(60 - dead);
    await closed();
    await until(() => told().length > 1);
    expect(told().map(({ type }) => type)).toEqual(["incident.opened", "incident.resolved"]);
    expect(await countRows(database, "finished where attempts <> 1")).toBe(0);
  });

  test("a server that goes down under a backlog of 10,000 and comes back loses no job", async () => {
    const retry = { maxAttempts: 2, backoff: ["1h"] };
    const { service, network, database, enqueue, start, opened, closed, ended } = await scene(store, { retry });
    service.answer = () => 200;
    await enqueue(10_000);
    await start(4);
    await until(() => service.calls.length >= 20);

    network.cut();
    await opened();
    await until(() => network.refused() >= 14);
    expect(await countRows(database, "jobs where started_at is null")).toBeGreaterThan(9_000);
    const before = await ended("succeeded");
    network.restore();

    await closed();
    await until(async () => (await ended("succeeded")) > before + 30);
    expect(await ended("dead")).toBe(0);
    // A reset connection costs an attempt. Besides those that were refused, one was under way in each of the eight slots.
    const charged = await countRows(database, "jobs where worker is null and attempts > 0");
    expect(charged).toBeLessThanOrEqual(network.refused() + 8);
  });

  test("after a probe succeeds, jobs start 1, 2 and 4 at a time, and an error on the way reopens it", async () => {
    const { service, enqueue, start, opened, succeeded, closed, limit, ended, told } = await scene(store);
    await enqueue(40);
    await start(4);
    // More calls than can come before it opens. A probe starts only once the jobs from before then have ended.
    await until(() => service.calls.length > 10);
    await until(() => told().length > 0);

    const waiting = [];
    service.answer = () => new Promise((resolve) => waiting.push(resolve));
    const answer = async (cap, status) => {
      await until(() => waiting.length >= cap);
      expect([Number((await limit()).cap), waiting.length]).toEqual([cap, cap]);
      for (const resolve of waiting.splice(0)) resolve(status);
    };
    const rampsTo = (cap) =>
      until(async () => {
        const now = await limit();
        return now.every_ms === null && Number(now.cap) === cap;
      });
    await answer(1, 200);
    for (const cap of [1, 2]) {
      await rampsTo(cap);
      await answer(cap, 200);
    }
    await rampsTo(4);
    const dead = await ended("dead");
    await answer(4, 503);
    await opened();
    expect((await limit()).reason).toContain("Jobs keep failing with unavailable (HTTP 503).");

    service.answer = () => 200;
    for (const resolve of waiting) resolve(200);
    await succeeded(40 - dead);
    await closed();
    await until(() => told().at(-1).type === "incident.resolved");
    expect(new Set(told().map(({ data }) => data.id)).size).toBe(1);
  });

  test("a success ends a run of errors, and errors in the job's own data are not counted", async () => {
    const { service, warden, database, start } = await scene(store);
    service.answer = (status) => status;
    await start(1);
    for (const status of [503, 503, 200, 503, 422, 404, 422, 503]) {
      const { id } = await warden.enqueue("sync", status);
      await warden.reached(id, status === 200 ? "succeeded" : "dead");
    }
    expect(await countRows(database, "runtime_limits")).toBe(0);

    await warden.enqueue("sync", 429);
    await until(() => countRows(database, "runtime_limits"));
  });

  test("jobs that were under way when it opened are refunded, and their success is no probe", async () => {
    const { service, warden, start, opened, ended, limit, told } = await scene(store, {
      breaker: { after: 1, probeEvery: "1h" },
    });
    const late = gate();
    service.answer = (status) => (status === 503 ? 503 : late.promise.then(() => status));
    const [failing] = await warden.enqueueMany("sync", [401, 200]);
    await start(2);
    await until(() => service.calls.length === 2);
    await warden.enqueue("sync", 503);
    await opened();
    await until(() => told().length > 0);

    late.open();
    await warden.reached(failing.id, (job) => job.state === "queued");
    await until(() => ended("succeeded"));
    await until(() => told().length > 1);
    expect(told()[1].data.summary).toContain("New kind of error: auth.");
    expect(await ended("dead")).toBe(0);
    expect((await limit()).every_ms).not.toBeNull();
  });

  test("an urgent job that always fails is not the probe each time, and ends as a dead letter", async () => {
    const { service, warden, enqueue, start, opened, succeeded, closed, ended } = await scene(store, {
      breaker: { after: 1, probeEvery: 100 },
    });
    service.answer = (input) => (input === "poison" ? 503 : 200);
    const { id } = await warden.enqueue("sync", "poison", { priority: 10 });
    await start(2);
    await opened();

    await enqueue(30);

    await succeeded(30);
    await warden.reached(id, "dead");
    await closed();
    expect(await ended("dead")).toBe(1);
  });

  test("a job that was held for longer than its retry deadline still gets its retries", async () => {
    const { service, warden, database, start, opened } = await scene(store, {
      retry: { maxAttempts: 3, backoff: [10], deadline: "1h" },
      breaker: { after: 1, probeEvery: "1h" },
    });
    const late = gate();
    const statuses = [late.promise.then(() => 423), 423, 200];
    service.answer = (input) => (input === "held" ? statuses.shift() : 503);
    const { id } = await warden.enqueue("sync", "held");
    await start(1);
    await until(() => service.calls.length === 1);
    const other = await warden.enqueue("sync", "other");
    await opened();
    late.open();
    await warden.reached(id, (job) => job.state === "queued");
    await warden.jobs.cancel(other.id, { by: "dana", reason: "test" });
    await database.query("update jobwarden.holds set since = since - 7200000");
    await database.query(
      "update jobwarden.jobs set run_at = run_at - 7200000, first_attempt_at = first_attempt_at - 7200000",
    );

    const db = openStore(parseTarget(database.url), silentLogger);
    expect(await db.write(() => closeBreaker("sync"))).toBe(true);
    expect(await db.write(() => closeBreaker("sync"))).toBe(false);
    await db.close();

    expect((await warden.reached(id, "succeeded")).attempts).toHaveLength(3);
  });

  test("an open breaker does not run again what must not be repeated", async () => {
    const { warden, start, opened } = await scene(store, {
      breaker: { after: 1, probeEvery: 100 },
      run(input, ctx) {
        const cause = new DOMException("No answer.", "TimeoutError");
        if (input === "permanent") throw new PermanentError("It may have gone through.", { cause });
        return ctx.step("Charge", () => Promise.reject(cause), { atMostOnce: true });
      },
    });
    const [permanent, doubt] = await warden.enqueueMany("sync", ["permanent", "doubt"]);
    await start(1);
    await opened();

    expect((await warden.reached(permanent.id, "dead")).attempts).toHaveLength(1);
    expect(await warden.reached(doubt.id, "dead")).toMatchObject({ deadReason: "review" });
  });

  test("a deploy without the option releases the jobs and ends the incident", async () => {
    const { service, definition, database, config, enqueue, start, opened, closed, succeeded, told } = await scene(
      store,
      { breaker: { after: 1, probeEvery: "1h" } },
    );
    await enqueue(10);
    const workers = await start(1);
    await opened();
    await until(() => told().length > 0);
    await Promise.all(workers.map((worker) => worker.stop()));

    service.answer = () => 200;
    await openWarden(database, { ...config, jobs: [defineJob({ ...definition, breaker: undefined })] }).startWorker();

    await succeeded(10);
    await closed();
    expect((await until(() => told().find(({ type }) => type === "incident.resolved"))).data.summary).toBe(
      "sync: resolved. The job no longer has a breaker, so its jobs are released.",
    );
  });
});

import { expect, test } from "vitest";
import { silentLogger } from "../../../src/base/logger.js";
import { parseTarget } from "../../../src/db/target.js";
import { openStore } from "../../../src/engine/schema/open.js";
import { readHeldJobs } from "../../../src/features/breaker/queries.js";
import { PermanentError } from "../../../src/index.js";
import { countRows } from "../../alerts/mailer.js";
import { aborted } from "../../engine/wardens.js";
import { describeStores } from "../../support/databases.js";
import { gate, until } from "../../support/wait.js";
import { scene } from "./scene.js";

const unavailable = () => Object.assign(new Error("down"), { status: 503 });
const reset = () => Object.assign(new Error("socket hang up"), { code: "ECONNRESET" });
const breaker = { after: 1, probeEvery: 100 };

describeStores("a breaker's probes", (store) => {
  test.each([
    ["none", 1],
    [{ maxAttempts: 1 }, 1],
    [{ maxAttempts: 3, backoff: [0] }, 3],
  ])("a call that may have taken effect is made no more often than %j allows", async (retry, attempts) => {
    const { warden, enqueue, start } = await scene(store, { retry, breaker, run: () => Promise.reject(reset()) });
    const jobs = await enqueue(3);
    await start(1);

    for (const { id } of jobs) expect((await warden.reached(id, "dead")).attempts).toHaveLength(attempts);
  });

  test("a payment that may have gone through is not refunded, and waits for a person", async () => {
    const options = { retry: "payment", breaker, run: () => Promise.reject(reset()) };
    const { warden, enqueue, start } = await scene(store, options);
    const jobs = await enqueue(2);
    await start(1);

    for (const { id } of jobs) {
      expect(await warden.reached(id, "dead")).toMatchObject({ deadReason: "review", attempts: { length: 1 } });
    }
  });

  test("a payment with an idempotency key spends its attempt and waits out its backoff", async () => {
    const options = { retry: "payment", breaker, run: (_, ctx) => ctx.idempotencyKey && Promise.reject(reset()) };
    const { warden, database, enqueue, start } = await scene(store, options);
    const [, probe] = await enqueue(2);
    await start(1);

    await warden.reached(probe.id, (job) => job.attempts[0]?.outcome === "failed");

    const waiting = "jobs where worker is null and attempts = 1 and run_at > started_at + 20000";
    await until(async () => (await countRows(database, waiting)) === 2);
  });

  test("a probe whose attempt counts goes behind the other jobs too", async () => {
    const retry = { maxAttempts: 100, backoff: [0] };
    const { service, warden, enqueue, succeeded } = await scene(store, { retry, breaker });
    service.answer = (input) => (input === "poison" ? 500 : 200);
    await warden.enqueue("sync", "poison", { priority: 10 });
    await enqueue(1);
    await warden.startWorker({ concurrency: 1 });

    await succeeded(1);

    expect(service.calls.slice(0, 3)).toEqual(["poison", "poison", 0]);
  });

  test("a handler's dismissals close it", async () => {
    let down = true;
    const run = (_, ctx) => (down ? Promise.reject(unavailable()) : ctx.dismiss("not needed"));
    const { enqueue, start, opened, closed, ended } = await scene(store, { breaker, run });
    await enqueue(30);
    await start(2);
    await opened();

    down = false;

    await closed();
    await until(async () => (await ended("dismissed")) === 30);
  });

  test("after a probe that met no outage the next starts at once, and a person's dismissal proves nothing", async () => {
    function run(input, ctx) {
      if (input === "snooze") return ctx.snooze("1h");
      throw input === "bad" ? new PermanentError("bad row") : unavailable();
    }
    const { warden, database, opened, limit } = await scene(store, { breaker: { after: 1, probeEvery: "1h" }, run });
    const first = await warden.enqueue("sync", "down", { priority: -1 });
    const worker = await warden.startWorker({ concurrency: 1 });
    await opened();
    // A worker that had yet to hear of the new jobs would probe with the first.
    await worker.stop();
    const [bad] = await warden.enqueueMany("sync", ["bad", "snooze", "bad"]);

    await database.query("update jobwarden.gates set empty_at = empty_at - 3600000");
    await warden.startWorker({ concurrency: 1 });
    await warden.reached(bad.id, "dead");
    await warden.reached(first.id, (job) => job.attempts[1]?.outcome === "failed");
    await warden.dead.dismiss({ ids: [bad.id] });
    const checkedAt = (await warden.status()).at;
    await until(async () => Date.parse((await warden.status()).lastCheckAt) > Date.parse(checkedAt) + 300);

    expect((await limit()).every_ms).not.toBeNull();
    expect((await warden.getJob(first.id)).attempts).toHaveLength(2);
  });

  test("a job that is probing is among those that it holds", async () => {
    const probing = gate();
    let runs = 0;
    function run(_, ctx) {
      if (++runs === 1) throw unavailable();
      probing.open();
      return aborted(ctx.signal);
    }
    const { warden, database, enqueue } = await scene(store, { breaker, run });
    const [{ id }] = await enqueue(1);
    await warden.startWorker();
    await probing.promise;

    const db = openStore(parseTarget(database.url), silentLogger);
    const held = await db.read(() => readHeldJobs("sync")).finally(() => db.close());

    expect(held).toMatchObject({ total: 1, sample: [{ id }] });
  });

  test("with no job left, the alert says what happens to the next ones", async () => {
    const { enqueue, start, told } = await scene(store, { breaker, run: () => Promise.reject(reset()) });
    await enqueue(1);
    await start(1);

    expect((await until(() => told()[0])).data.summary).toContain("and will hold the next jobs until one succeeds.");
  });
});

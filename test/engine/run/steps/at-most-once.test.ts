import { once } from "node:events";
import { createServer } from "node:net";
import { expect, it, onTestFinished } from "vitest";
import { assertOk, TransientError } from "../../../../src/index.js";
import { describeStores } from "../../../support/databases.js";
import { startHttp } from "../../../support/servers.js";
import { gate } from "../../../support/wait.js";
import { closedPort, loopback } from "../../job/real-failures.js";
import { skippableClock } from "../../recover/clock.js";
import { aborted, never, openWarden, outcomesOf } from "../../wardens.js";
import { enqueueElsewhere, runJob, spawnWorker } from "./workers.js";

const charge = (ctx, run, options = {}) => ctx.step("Charge", run, { atMostOnce: true, ...options });

const oneCall = { atMostOnce: { retryRefusals: true } };

async function expectReview(warden, id, outcome) {
  const job = await warden.reached(id, "dead");
  expect(job).toMatchObject({ deadReason: "review", attempts: [{ outcome, error: { step: "Charge" } }] });
  expect(job.steps).toMatchObject([{ name: "Charge", endedAt: null }]);
}

async function listen(onConnection) {
  const server = createServer(onConnection);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return { url: loopback(server.address().port) };
}

describeStores("atMostOnce", (store) => {
  it("the start is committed before the step runs, and a finished step is not in doubt", async () => {
    const database = await store.create();
    const reader = openWarden(database);
    const seen = [];
    const { warden, id } = await runJob(database, {
      async run(_, ctx) {
        await charge(ctx, async () => seen.push((await reader.getJob(ctx.id)).steps));
        if (ctx.attempt === 1) throw new Error("later");
      },
    });
    await warden.reached(id, "succeeded");
    expect(seen).toMatchObject([[{ name: "Charge", endedAt: null }]]);
  });

  it("after a crash in the step the job goes to a person, and a bulk requeue skips it", async () => {
    const database = await store.create();
    const id = await enqueueElsewhere(database);
    await spawnWorker(database, `run: (_, ctx) => ctx.step("Charge", crash, { atMostOnce: true })`).died();
    const warden = openWarden(database);
    await warden.startWatchdog();
    await expectReview(warden, id, "lost");
    expect((await warden.dead.requeue({ all: true })).skipped).toMatchObject([{ id, reason: "step-in-doubt" }]);
    await expectReview(warden, id, "lost");
  });

  it("the step's timeout leaves it in doubt", async () => {
    const { warden, id } = await runJob(await store.create(), { run: (_, ctx) => charge(ctx, never, { timeout: 20 }) });
    await expectReview(warden, id, "timed-out");
  });

  it("the job's hard timeout leaves it in doubt", async () => {
    const [started, skip] = [gate(), skippableClock()];
    const { warden, id } = await runJob(await store.create(), {
      timeouts: { hard: "1m" },
      run: (_, ctx) => charge(ctx, ({ signal }) => started.open() ?? aborted(signal)),
    });
    await started.promise;
    skip(60_000);
    await expectReview(warden, id, "timed-out");
  });

  it("a reset connection leaves it in doubt", async () => {
    const { url } = await listen((socket) => socket.once("data", () => socket.resetAndDestroy()));
    const { warden, id } = await runJob(await store.create(), {
      run: (_, ctx) => charge(ctx, () => fetch(url, { method: "POST" })),
    });
    await expectReview(warden, id, "failed");
  });

  it("a shutdown leaves it in doubt", async () => {
    const started = gate();
    const { warden, worker, id } = await runJob(await store.create(), {
      run: (_, ctx) => charge(ctx, ({ signal }) => started.open() ?? aborted(signal)),
    });
    await started.promise;
    await worker.stop({ timeout: 0 });
    await expectReview(warden, id, "interrupted");
  });

  it("a restart leaves it in doubt", async () => {
    const started = gate();
    const { warden, id } = await runJob(await store.create(), {
      run: (_, ctx) => charge(ctx, ({ signal }) => started.open() ?? aborted(signal)),
    });
    await started.promise;
    await warden.jobs.restart(id);
    await expectReview(warden, id, "interrupted");
  });

  it.for([
    ["an error that no rule knows", () => Promise.reject(new Error("odd"))],
    ["an error of jobwarden's own", (ctx) => ctx.enqueue("no-such-job")],
  ])("%s leaves it in doubt", async ([, fail]) => {
    const { warden, id } = await runJob(await store.create(), { run: (_, ctx) => charge(ctx, () => fail(ctx)) });
    await expectReview(warden, id, "failed");
  });

  it("catching the error neither ends the doubt nor lets a later step run", async () => {
    const ran = [];
    const { warden, id } = await runJob(await store.create(), {
      async run(_, ctx) {
        await Promise.allSettled([charge(ctx, never, { timeout: 1 })]);
        await Promise.allSettled([ctx.step("Charge again", () => ran.push("again"))]);
      },
    });
    await expectReview(warden, id, "timed-out");
    expect(ran).toEqual([]);
  });

  it.for([429, 400, 503])("HTTP %i from its second call does not repeat the first", async (status) => {
    const bank = await startHttp(() => ({ status: bank.requests.length === 1 ? 200 : status }));
    const call = async () => assertOk(await fetch(bank.url)).status;
    const { warden, id } = await runJob(await store.create(), {
      run: (_, ctx) => charge(ctx, () => call().then(call)),
    });
    await expectReview(warden, id, "failed");
    expect(bank.requests).toHaveLength(2);
  });

  it("with retryRefusals HTTP 502 still leaves it in doubt", async () => {
    const bank = await startHttp(() => ({ status: 502 }));
    const { warden, id } = await runJob(await store.create(), {
      run: (_, ctx) => charge(ctx, () => fetch(bank.url), oneCall),
    });
    await expectReview(warden, id, "failed");
  });

  it("with retryRefusals HTTP 400 is an ordinary dead letter that a bulk requeue runs again", async () => {
    const bank = await startHttp(() => ({ status: bank.requests.length === 1 ? 400 : 200 }));
    const { warden, id } = await runJob(await store.create(), {
      run: (_, ctx) => charge(ctx, async () => assertOk(await fetch(bank.url)).status, oneCall),
    });
    expect((await warden.reached(id, "dead")).deadReason).toBe("permanent");
    expect((await warden.dead.requeue({ all: true })).skipped).toEqual([]);
    await warden.reached(id, "succeeded");
    expect(bank.requests).toHaveLength(2);
  });

  it("a refused connection under retryRefusals, and a TransientError of the handler's own, are retried", async () => {
    const url = loopback(await closedPort());
    const tries = [() => fetch(url), () => Promise.reject(new TransientError("busy")), () => "paid"];
    const { warden, id } = await runJob(await store.create(), {
      run: (_, ctx) => charge(ctx, tries[ctx.attempt - 1], ctx.attempt === 1 ? oneCall : {}),
    });
    const job = await warden.reached(id, (job) => job.endedAt);
    expect([outcomesOf(job), job.attempts[0].error.code]).toEqual([["failed", "failed", "succeeded"], "ECONNREFUSED"]);
  });
});

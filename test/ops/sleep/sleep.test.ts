import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import pg from "pg";
import { describe, expect, onTestFinished, test } from "vitest";
import { createWarden, defineJob, PermanentError } from "../../../src/index.js";
import { wakeTime } from "../../../src/ops/sleep/policy.js";
import { inbox } from "../../alerts/mailer.js";
import { openWarden } from "../../engine/wardens.js";
import { describePostgres, describeSqlite } from "../../support/databases.js";
import { spawnCli, tempDir } from "../../support/processes.js";
import { startProxy } from "../../support/proxy.js";
import { startHttp } from "../../support/servers.js";
import { until } from "../../support/wait.js";

// A regular wake in the middle of a test would hide a missed one.
const idle = { sleepAfter: 200, wakeEvery: "3000d" };
const mail = defineJob({ name: "mail", run() {} });
const said = (warden, text) => warden.logs.filter(({ message }) => message.includes(text)).length;
const asleep = (warden, times = 1) => until(() => said(warden, "Asleep until") >= times);
const complaints = (warden) => warden.logs.filter(({ level }) => level === "warn" || level === "error");

/** Serves the warden's wake route, as an application's own server would. */
async function serveWake(warden) {
  const { url, requests } = await startHttp(({ headers }) => {
    const answer = warden.wake(new Request("http://127.0.0.1/wake", { method: "POST", headers }));
    return { status: answer.status, headers: Object.fromEntries(answer.headers) };
  });
  return { wakeUrl: `${url}/wake`, requests };
}

describe("the time to wake", () => {
  const at = (now, ...dueAt) => wakeTime({ now, dueAt, wakeEveryMs: 1_000, shortestMs: 100 });

  test("is the first due time, or the next multiple of wakeEvery", () => {
    expect([at(5_200), at(5_200, 5_700, 9_000), at(5_950), at(5_200, Infinity)]).toEqual([6_000, 5_700, 7_000, 6_000]);
  });

  test("is none for what is overdue or about to be due", () => {
    expect([at(5_200, 100), at(5_200, 5_250)]).toEqual([null, null]);
  });
});

describePostgres("a worker with idle", (store) => {
  async function scene(config = {}) {
    const database = await store.create();
    const proxy = await startProxy(database.url);
    const worker = openWarden(proxy.url, { jobs: [mail], idle, ...config });
    const running = await worker.startWorker();
    const { wakeUrl, requests } = await serveWake(worker);
    const open = (own = {}) => openWarden(database, { jobs: config.jobs ?? [mail], ...own });
    return { database, proxy, worker, running, wakeUrl, requests, open };
  }

  test("sends nothing while it sleeps, passes for sound, and still pings deadManUrl", async () => {
    const deadMan = await startHttp();
    const { proxy, worker, open } = await scene({ workerTimeout: "1s", deadManUrl: deadMan.url });
    await asleep(worker);
    await until(() => proxy.connections().length === 0);
    proxy.cut();
    // Three pings take longer than a lease, and than the watchdogs may be silent.
    const before = deadMan.requests.length;
    await until(() => deadMan.requests.length >= before + 3);
    expect(proxy.refused()).toBe(0);
    const status = await open().status();
    expect(status).toMatchObject({ healthy: true, workers: [{ live: true, asleepUntil: expect.any(String) }] });
    expect(complaints(worker)).toEqual([]);
    proxy.restore();
  });

  test("wakes for its own enqueue, a delayed job and a retry, under the same id", async () => {
    let tries = 0;
    const flaky = defineJob({
      name: "mail",
      retry: { maxAttempts: 2, backoff: ["1500ms"] },
      run() {
        if (++tries === 1) throw new Error("Not yet.");
      },
    });
    const { worker, running, open } = await scene({ jobs: [flaky] });
    const { id: before } = running;
    await asleep(worker);
    const { id } = await worker.enqueue("mail", {}, { delay: "1500ms" });
    await open().reached(id, "succeeded");
    expect([running.id, worker.alerts]).toEqual([before, []]);
  });

  test("wakes for a schedule's tick and for a monitor's deadline", async () => {
    const scheduled = await scene({ schedules: { often: { job: mail, every: "2s" } } });
    const watching = await scene({ monitors: { backup: { every: "2s", grace: "1s" } } });
    await asleep(scheduled.worker);
    const ran = async () => (await scheduled.database.query("select id from jobwarden.finished")).length;
    const before = await ran();
    await until(async () => (await ran()) > before);
    await until(() => watching.worker.alerts.length > 0);
    expect(watching.worker.alerts[0].data.subject).toBe("backup");
  });

  test("is woken by another process's enqueue and requeue", async () => {
    let fails = true;
    const jobs = [defineJob({ name: "mail", run: () => (fails ? Promise.reject(new PermanentError("No.")) : null) })];
    const { worker, wakeUrl, open } = await scene({ jobs });
    const application = open({ wakeUrl });
    await asleep(worker);
    const { id } = await application.enqueue("mail", {});
    await application.reached(id, "dead");
    await until(() => worker.alerts.length > 0);
    await until(async () => (await application.status()).workers[0].asleepUntil);
    fails = false;
    await application.dead.requeue({ ids: [id] });
    await application.reached(id, "succeeded");
    expect(complaints(application)).toEqual([]);
  });

  test("gets one call for many enqueues", async () => {
    const { wakeUrl, requests, open } = await scene({ idle: true });
    const application = open({ wakeUrl });
    for (let n = 0; n < 20; n++) await application.enqueue("mail", {});
    expect(requests).toMatchObject([{ method: "POST", body: "" }]);
  });

  test("stays awake for a transaction that has enqueued, and for a paused job", async () => {
    const { database, worker, wakeUrl, open } = await scene();
    const application = open({ wakeUrl });
    await application.pause({ job: "mail" });
    const tx = new pg.Client(database.url);
    await tx.connect();
    onTestFinished(() => tx.end());
    await tx.query("begin");
    const { id } = await application.enqueue("mail", {}, { tx });
    await until(() => said(worker, "a transaction may be about to add jobs"));
    await tx.query("commit");
    await until(() => said(worker, "jobs are due"));
    await open().resume({ job: "mail" });
    await application.reached(id, "succeeded");
  });

  test("that a process without wakeUrl leaves asleep is a problem in status", async () => {
    const { worker, open } = await scene({ workerTimeout: "1s" });
    await asleep(worker);
    const application = open();
    await application.enqueue("mail", {});
    await until(async () => (await application.status()).problems.some((line) => line.includes("Set wakeUrl")));
  });

  test("that nothing wakes is named by why, doctor and drill", async () => {
    const { worker, wakeUrl, open } = await scene();
    await asleep(worker);
    const application = open({ idle });
    const { id } = await application.enqueue("mail", {});
    for (const target of [id, "mail"]) {
      const facts = (await application.why(target)).findings[0].facts.join(" ");
      expect(facts).toContain("Its only worker sleeps until");
      expect(facts).not.toContain("free slot");
    }
    const advised = async (warden) => (await warden.doctor()).findings.some(({ fix }) => fix.includes("Set wakeUrl"));
    expect([await advised(application), await advised(open({ idle, wakeUrl }))]).toEqual([true, false]);
    expect((await application.drill("auth", { timeout: "1s" })).failure.message).toContain("The workers sleep");
  });

  test("is woken for a job from a busy worker's handler, and for one from SQL", async () => {
    const { database, worker, wakeUrl, open } = await scene();
    const ran = () => database.query("select id from jobwarden.finished where name = 'mail'");
    const named = defineJob({ name: "mail" });
    const busy = defineJob({
      name: "busy",
      async run(_, ctx) {
        await ctx.enqueue("mail", {});
        await until(async () => (await ran()).length === 1);
      },
    });
    const other = open({ jobs: [named, busy], wakeUrl });
    await other.startWorker();
    await asleep(worker);
    const producer = open({ jobs: [busy] });
    await producer.reached((await producer.enqueue("busy", {})).id, "succeeded");
    await until(async () => (await producer.status()).workers.some(({ asleepUntil }) => asleepUntil));
    await database.query("select jobwarden.enqueue('mail')");
    await until(async () => (await ran()).length === 2);
  });

  test("leaves a watchdog asleep and live when a call fails, whose sleep covers no running job", async () => {
    const database = await store.create();
    const watchdog = openWarden(database, { idle, workerTimeout: "1s" });
    await watchdog.startWatchdog();
    await asleep(watchdog);
    const before = await database.query("select asleep_until from jobwarden.workers");
    const application = openWarden(database, { jobs: [mail], wakeUrl: (await startHttp()).url });
    await application.enqueue("mail", {}, { delay: "1h" });
    await until(() => said(application, "Could not call wakeUrl"));
    expect(await database.query("select asleep_until from jobwarden.workers")).toEqual(before);

    const hang = defineJob({ name: "hang", run: (_, ctx) => once(ctx.signal, "abort") });
    const proxy = await startProxy(database.url);
    const worker = openWarden(proxy.url, { jobs: [hang], workerTimeout: "1s" });
    const running = await worker.startWorker();
    await application.reached((await worker.enqueue("hang", {})).id, "running");
    proxy.cut();
    await until(async () => (await application.status()).problems.some((line) => line.includes("nothing has woken")));
    proxy.restore();
    await running.stop({ timeout: 0 });
  });

  test("raises no alarm when the database takes 7 s to wake", async () => {
    const database = await store.create();
    const target = new URL(database.url);
    let [suspended, started] = [false, Promise.resolve()];
    const host = createServer(async (client) => {
      client.on("error", () => client.destroy());
      if (suspended) started = new Promise((resolve) => setTimeout(resolve, 7_000));
      suspended = false;
      await started;
      const server = connect(Number(target.port), target.hostname).on("error", () => client.destroy());
      client.pipe(server).pipe(client);
    }).listen(0, "127.0.0.1");
    await once(host, "listening");
    onTestFinished(() => void host.close());
    const url = Object.assign(new URL(target), { port: host.address().port }).href;
    const worker = openWarden(url, { jobs: [mail], idle, workerTimeout: "2s" });
    const running = await worker.startWorker();
    const { id: before } = running;
    const direct = openWarden(database, { jobs: [mail], wakeUrl: (await serveWake(worker)).wakeUrl });
    await asleep(worker);
    suspended = true;
    // One reaches the worker while the database starts, and the other waits for that itself.
    const added = await Promise.all([direct.enqueue("mail", {}), worker.enqueue("mail", {})]);
    for (const { id } of added) await direct.reached(id, "succeeded");
    await asleep(worker, 2);
    expect([running.id, worker.alerts, complaints(worker)]).toEqual([before, [], []]);
  });

  test("refuses a stranger, and is announced once it has been killed in its sleep", async () => {
    const [database, cwd, team] = [await store.create(), tempDir(), inbox()];
    writeFileSync(
      join(cwd, "jobwarden.config.mjs"),
      `import { defineConfig, defineJob } from "jobwarden";
       export default defineConfig({ database: "${database.url}", jobs: [defineJob({ name: "mail", run() {} })],
         idle: ${JSON.stringify(idle)}, checkEvery: 100, workerTimeout: "1s",
         alerts: { groupWait: 0, channels: { team: { async send() {} } }, rules: { "no-worker": { after: "1s" } } } });`,
    );
    const worker = spawnCli(["work", "--port", "0"], { cwd });
    const sleeps = () => worker.stdout().split("Asleep until").length - 1;
    await until(sleeps);
    const wakeUrl = `${/http:\/\/127\.0\.0\.1:\d+/.exec(worker.stdout() + worker.stderr())[0]}/wake`;
    const stranger = await fetch(wakeUrl, { method: "POST", headers: { authorization: "Bearer guess" } });
    expect(stranger.status).toBe(401);

    const alerts = { groupWait: 0, channels: { team }, rules: { "no-worker": { after: "1s" } } };
    const application = openWarden(database, { jobs: [mail], wakeUrl, workerTimeout: "1s", alerts });
    await application.reached((await application.enqueue("mail", {})).id, "succeeded");
    await until(() => sleeps() === 2);
    worker.kill("SIGKILL");
    await worker.exited;
    await application.enqueue("mail", {});
    expect((await team.got("opened")).data.rule).toBe("no-worker");
    expect(said(application, "Could not call wakeUrl")).toBe(1);
  });

  test("takes no other server's 200 for an answer", async () => {
    const { worker, open } = await scene();
    const application = open({ wakeUrl: `${(await startHttp()).url}/plum-7731` });
    await asleep(worker);
    await application.enqueue("mail", {});
    const [{ message }] = await until(() => complaints(application).length > 0 && complaints(application));
    expect(message).toContain("it answered HTTP 200");
    expect(message).not.toContain("plum");
  });

  test("signs off when it is stopped in its sleep", async () => {
    const { database, worker, running } = await scene();
    await asleep(worker);
    await running.stop();
    expect(await database.query("select state from jobwarden.workers")).toEqual([{ state: "stopped" }]);
    expect(worker.wake(new Request("http://127.0.0.1/wake")).status).toBe(503);
  });
});

describeSqlite("idle and wakeUrl", (store) => {
  test("are checked, and have no effect", async () => {
    const [database, { url, requests }] = [await store.create(), await startHttp()];
    const warden = openWarden(database, { jobs: [mail], idle, wakeUrl: url });
    await warden.startWorker();
    await warden.reached((await warden.enqueue("mail", {})).id, "succeeded");
    expect(requests).toEqual([]);
    expect(() => createWarden({ database: database.url, idle: { sleepAftr: "1m" } })).toThrow("sleepAfter");
    expect(() => createWarden({ database: database.url, wakeUrl: "worker/wake" })).toThrow("not an HTTP URL");
  });
});

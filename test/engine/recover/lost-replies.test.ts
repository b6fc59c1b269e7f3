import { expect, it } from "vitest";
import { defineJob, TransientError } from "../../../src/index.js";
import { describePostgres } from "../../support/databases.js";
import { startProxy } from "../../support/proxy.js";
import { until } from "../../support/wait.js";
import { openWarden, outcomesOf } from "../wardens.js";
import { claimOf, count, heldJob, quickRetry } from "./scene.js";

describePostgres("a reply that is lost after its commit", (store) => {
  async function behindProxy(job) {
    const database = await store.create();
    const proxy = await startProxy(database.url);
    const warden = openWarden(proxy, { jobs: [job] });
    await warden.migrate();
    return { database, proxy, warden };
  }
  const mail = defineJob({ name: "mail" });

  it("enqueues that shared the commit each get their one job", async () => {
    const { proxy, warden } = await behindProxy(mail);
    const lost = proxy.loseReplyTo("insert_jobs_v2");
    const answers = await Promise.all(["a", "b", "c"].map((input) => warden.enqueue(mail, input)));
    await lost;

    const jobs = await Promise.all(answers.map(({ id }) => warden.getJob(id)));
    expect(jobs.map((job) => job.input)).toEqual(["a", "b", "c"]);
    expect(await warden.jobs.list()).toHaveLength(3);
  });

  it("an enqueue goes through although its look at the workers' definitions loses the connection", async () => {
    const { database, proxy, warden } = await behindProxy(mail);
    const lost = proxy.loseReplyTo("jobwarden.definitions");
    await warden.enqueue(mail, "a");
    await lost;
    expect(await count(database, "jobwarden.jobs")).toBe(1);
  });

  it.each([
    ["commit", /commit\0/],
    ["insert, before the commit", /insert_jobs_v2/],
  ])("an enqueue with keys still says which jobs it created, after losing the %s", async (_, statement) => {
    const { database, proxy, warden } = await behindProxy(mail);
    const old = await warden.enqueue(mail, "old", { key: "old" });
    const lost = proxy.loseReplyTo(statement);
    const answers = await warden.enqueueMany(mail, ["old", "new", "new"], { key: (input) => input });
    await lost;

    const { id } = answers[1];
    expect(answers).toEqual([
      { id: old.id, created: false },
      { id, created: true },
      { id, created: false },
    ]);
    expect(await count(database, "jobwarden.jobs")).toBe(2);
  });

  it("an enqueue whose request arrives only after its retry makes no second job", async () => {
    const { database, proxy, warden } = await behindProxy(mail);
    const delayed = proxy.delayRequest("insert_jobs_v2");
    const { id } = await warden.enqueue(mail);

    await (await delayed).deliver();
    expect(await database.query("select id from jobwarden.jobs")).toEqual([{ id }]);
  });

  it("a claimed job does not stay running under its live worker, and spends no attempt", async () => {
    const job = defineJob({ name: "mail", retry: "none", run: (_, ctx) => ctx.attempt });
    const { database, proxy, warden } = await behindProxy(job);
    const { id } = await warden.enqueue(job);
    const lost = proxy.loseReplyTo(claimOf("mail"));
    const worker = await warden.startWorker();
    await lost;

    expect(await warden.reached(id, "succeeded")).toMatchObject({ result: 1, attempts: [{ worker: worker.id }] });
    await until(async () => (await count(database, "jobwarden.claims")) === 0);
  });

  it("a success is recorded and logged once", async () => {
    const { job, finish, started, runs } = heldJob({}, () => "the result");
    const { proxy, warden } = await behindProxy(job);
    const { id } = await warden.enqueue(job);
    const worker = await warden.startWorker();
    await started();
    const lost = proxy.loseReplyTo("the result");
    finish();
    await lost;
    await worker.stop();

    expect(outcomesOf(await warden.getJob(id))).toEqual(["succeeded"]);
    expect(warden.logs.filter((line) => line.jobId === id)).toMatchObject([{ outcome: "succeeded" }]);
    expect(runs).toHaveLength(1);
  });

  it("a failure is recorded and logged once, and retried", async () => {
    const { job, finish, started } = heldJob({ retry: quickRetry }, (_, ctx) => {
      if (ctx.attempt === 1) throw new TransientError("not yet");
    });
    const { proxy, warden } = await behindProxy(job);
    const { id } = await warden.enqueue(job);
    const worker = await warden.startWorker();
    await started();
    const lost = proxy.loseReplyTo(/commit\0/, { after: "insert into jobwarden.attempts" });
    finish();
    await lost;

    expect(outcomesOf(await warden.reached(id, "succeeded"))).toEqual(["failed", "succeeded"]);
    await worker.stop();
    const logged = warden.logs.filter((line) => line.jobId === id).map((line) => line.outcome);
    expect(logged.toSorted()).toEqual(["failed", "succeeded"]);
  });
});

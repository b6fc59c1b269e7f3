import { expect, it } from "vitest";
import { defineJob, PermanentError } from "../../../../src/index.js";
import { describePostgres, describeStores } from "../../../support/databases.js";
import { startProxy } from "../../../support/proxy.js";
import { gate, until } from "../../../support/wait.js";
import { openWarden, outcomesOf } from "../../wardens.js";
import { enqueueElsewhere, runJob, spawnWorker } from "./workers.js";

const sender = (send, options = {}) => ({
  run: (input, ctx) => ctx.step("Send", send, { onceKey: `invoice-${input ?? 1}`, ...options }),
});

/** A job that holds the key of an `atMostOnce` step and whose worker was killed in it. */
async function leaveInDoubt(database) {
  const id = await enqueueElsewhere(database);
  const step = `ctx.step("Send", crash, { onceKey: "invoice-1", atMostOnce: true })`;
  await spawnWorker(database, `run: (_, ctx) => ${step}`).died();
  const warden = openWarden(database);
  const watchdog = await warden.startWatchdog();
  await warden.reached(id, "dead");
  await watchdog.stop();
  return { id, dismiss: () => warden.dead.dismiss({ ids: [id], reason: "gave up" }) };
}

describeStores("onceKey", (store) => {
  it("of jobs that race on two workers, one runs the step and the others wait for its result", async () => {
    const database = await store.create();
    const hold = gate();
    let calls = 0;
    const job = defineJob({ name: "job", ...sender(() => hold.promise.then(() => ({ sentAt: new Date(++calls) }))) });
    const wardens = [openWarden(database, { jobs: [job] }), openWarden(database, { jobs: [job] })];
    const [warden] = wardens;
    const ids = (await warden.enqueueMany(job, Array(6).fill(1))).map((each) => each.id);
    await Promise.all(wardens.map((each) => each.startWorker()));
    for (const id of ids) await warden.reached(id, (job) => job.progress?.step === "Send");
    hold.open();

    for (const id of ids) {
      expect(await warden.reached(id, "succeeded")).toMatchObject({
        result: { sentAt: new Date(1) },
        attempts: [{ number: 1 }],
      });
    }
    expect(calls).toBe(1);
  });

  it("a failure frees the key, and the next job has the same idempotency key", async () => {
    const keys = [];
    const { warden, job, id } = await runJob(
      await store.create(),
      sender(({ idempotencyKey }) => keys.push(idempotencyKey) === 1 && Promise.reject(new PermanentError("no"))),
    );
    await warden.reached(id, "dead");
    await warden.reached((await warden.enqueue(job)).id, "succeeded");
    expect(keys).toEqual([keys[0], keys[0]]);
  });

  it("when the holder dies, the job that waited runs the step, and the holder's retry does not", async () => {
    const database = await store.create();
    const holder = await enqueueElsewhere(database);
    const victim = spawnWorker(
      database,
      `run: (_, ctx) => ctx.step("Send", () => say("holding") ?? never(), { onceKey: "invoice-1" })`,
    );
    await victim.said("holding");
    await victim.freeze({ lease: "holds" });
    let calls = 0;
    const { warden, id } = await runJob(
      database,
      sender(() => ++calls),
    );
    await warden.reached(id, (job) => job.progress?.step === "Send");
    expect(calls).toBe(0);
    victim.kill("SIGKILL");
    await victim.died();

    expect((await warden.reached(id, "succeeded")).result).toBe(1);
    expect((await warden.reached(holder, "succeeded")).result).toBe(1);
  });

  it("while the holder's effect is in doubt, another job waits with no attempt spent and says why", async () => {
    const database = await store.create();
    const holder = await leaveInDoubt(database);
    const { warden, id } = await runJob(database, sender(expect.unreachable));
    const job = await warden.reached(id, (job) => job.state === "queued" && job.attempts.length > 0);
    expect(outcomesOf(job)).toEqual(["snoozed"]);
    expect(warden.logs.some((line) => line.message.startsWith(`Job ${holder.id} may have done this step`))).toBe(true);
  });

  it.for([
    ["markDone", 0],
    ["runAgain", 1],
  ])("a person's %s settles the doubt for every job with the key", async ([answer, expected]) => {
    const database = await store.create();
    const holder = await leaveInDoubt(database);
    await openWarden(database).jobs.restart(holder.id, { [answer]: true });
    let calls = 0;
    const job = defineJob({ name: "job", ...sender(() => ++calls, { atMostOnce: true }) });
    const warden = openWarden(database, { jobs: [job] });
    await warden.startWorker();
    await warden.reached(holder.id, "succeeded");
    await warden.reached((await warden.enqueue(job)).id, "succeeded");
    expect(calls).toBe(expected);
  });

  it("a doubt that nobody settled passes to the next job", async () => {
    const database = await store.create();
    await (await leaveInDoubt(database)).dismiss();
    const { warden, id } = await runJob(database, sender(expect.unreachable));
    expect(await warden.reached(id, "dead")).toMatchObject({
      deadReason: "review",
      attempts: [{ error: { type: "StepInDoubt", step: "Send" } }],
    });
  });

  it("a batch enqueued again after its jobs were pruned does only what is new, for 400 days", async () => {
    const database = await store.create();
    const sent = [];
    const job = defineJob({ name: "job", run: (n, ctx) => ctx.step("Send", () => sent.push(n), { onceKey: `n${n}` }) });
    const warden = openWarden(database, { jobs: [job] });
    await warden.startWorker({ concurrency: 1 });
    const runBatch = async (inputs) => {
      for (const { id } of await warden.enqueueMany(job, inputs)) await warden.reached(id, "succeeded");
    };
    const passDays = async (days, keysLeft) => {
      await database.query("update jobwarden.finished set ended_at = ended_at - $1", [days * 86_400_000]);
      await database.query("update jobwarden.once_keys set done_at = done_at - $1", [days * 86_400_000]);
      await until(async () => (await warden.jobs.list()).length === 0);
      await until(async () => (await database.query("select 1 from jobwarden.once_keys")).length === keysLeft);
    };

    await runBatch([1, 2]);
    await passDays(399, 2);
    await runBatch([1, 2, 3]);
    expect(sent).toEqual([1, 2, 3]);
    await passDays(8, 1);
    await runBatch([1, 3]);
    expect(sent).toEqual([1, 2, 3, 1]);
  });
});

describePostgres("onceKey with a lost reply", (store) => {
  it.for(["a free key", "a doubt"])("asking again for %s gives the same answer", async (key) => {
    const database = await store.create();
    if (key === "a doubt") await (await leaveInDoubt(database)).dismiss();
    const proxy = await startProxy(database.url);
    let calls = 0;
    const reserving = proxy.holdReplyTo("update jobwarden.once_keys set job_id");
    const { id } = await runJob(
      proxy,
      sender(() => ++calls, { atMostOnce: true }),
    );
    const release = await reserving;
    // Other loops commit too, so every connection is cut at the moment when this one's commit has been made.
    const holds = async () =>
      (await database.query("select 1 from jobwarden.once_keys where job_id = $1", [id])).length;
    let trapping = true;
    const trap = () => proxy.holdReplyTo("commit").then((reply) => (trapping ? trap() : reply()));
    void trap();
    release();
    await until(holds);
    trapping = false;
    proxy.cut();
    proxy.restore();

    const job = await openWarden(database).reached(id, (job) => job.endedAt);
    expect([job.state, calls]).toEqual(key === "a doubt" ? ["dead", 0] : ["succeeded", 1]);
  });
});

import { expect, test } from "vitest";
import { BatchIncompleteError, defineJob, PermanentError } from "../../src/index.js";
import { aborted } from "../engine/wardens.js";
import { followUp, openImport } from "../features/batches/imports.js";
import { describeStores } from "../support/databases.js";
import { runCli } from "../support/processes.js";
import { gate, until } from "../support/wait.js";

const refs = { user: "7" };
const refuse = () => Promise.reject(new PermanentError("refused"));

describeStores("cancelling by ref or key", (store) => {
  const statesOf = async (warden, filter) => (await warden.jobs.list(filter)).map((job) => job.state).sort();

  /** Resolves once the watchdog has ended a batch that is newer than all others. */
  async function batchesChecked(warden) {
    await warden.reachedBatch((await warden.enqueueBatch("chunk", [])).id, "finished");
  }

  test("it reaches dead letters, a waiting onDead and a key's successor, and nothing of anybody else", async () => {
    const mail = defineJob({ name: "mail", run: refuse, onDead() {} });
    const sync = defineJob({ name: "sync", run: (_, ctx) => aborted(ctx.signal) });
    const warden = openImport(await store.create(), { jobs: [mail, sync] });
    await warden.startWorker();
    await warden.pause({ job: "mail:onDead" });
    const dead = [await warden.enqueue(mail, 0, { refs }), await warden.enqueue(mail, 0, { refs: { user: "70" } })];
    for (const { id } of dead) await warden.reached(id, "dead");
    const keyed = { refs, key: "7", onDuplicate: "replace" } as const;
    await warden.reached((await warden.enqueue(sync, 1, keyed)).id, "running");
    await warden.enqueue(sync, 2, keyed);

    const result = await warden.jobs.cancel({ refs, reason: "unsubscribed" });

    expect([result.ids.length, result.skipped, result.warnings]).toEqual([4, [], []]);
    expect(await statesOf(warden, { refs })).toEqual(["cancelled", "cancelled", "cancelled", "dismissed"]);
    expect(await statesOf(warden, { refs: { user: "70" } })).toEqual(["dead", "queued"]);
    expect(await warden.audit()).toMatchObject([{ action: "cancel", jobCount: 4 }, { action: "pause" }]);
  });

  test("by key it reaches the dead letters of that key", async () => {
    const mail = defineJob({ name: "mail", run: refuse });
    const warden = openImport(await store.create(), { jobs: [mail] });
    await warden.startWorker();
    const [a, b] = [await warden.enqueue(mail, 0, { key: "a" }), await warden.enqueue(mail, 0, { key: "b" })];
    for (const { id } of [a, b]) await warden.reached(id, "dead");

    expect((await warden.jobs.cancel({ name: "mail", key: "a" })).ids).toEqual([a.id]);
    expect(await warden.dead.list()).toMatchObject([{ id: b.id }]);
  });

  test("it reaches what a running job enqueues until the moment that it is cancelled", async () => {
    const feeder = defineJob({
      name: "feeder",
      async run(_, ctx) {
        for (let n = 0; ; n++) await ctx.step(`Add ${n}`, () => ctx.enqueue("report", n, { delay: "1h" }));
      },
    });
    const warden = openImport(await store.create(), { jobs: [feeder] });
    await warden.enqueue(feeder, 0, { refs });
    await warden.startWorker();
    await until(async () => (await warden.jobs.list({ name: "report" })).length > 2);

    await warden.jobs.cancel({ refs });

    expect(await warden.jobs.list({ state: "queued" })).toEqual([]);
  });

  test.each([
    [{}, "cancelled"],
    [{ name: "chunk" }, "cancelled"],
    [{ name: "report" }, "finished"],
  ])("with %j, a batch ends as %s and its follow-up never runs", async (selection, state) => {
    const warden = openImport(await store.create());
    const { id } = await warden.enqueueBatch("chunk", [1, 2], { chunkSize: 1, refs, followUp });
    const other = await warden.enqueueBatch("chunk", [3], { refs: { user: "70" }, followUp });

    expect((await warden.jobs.cancel({ refs, ...selection })).batches).toBe(1);
    await warden.startWorker();

    expect((await warden.reachedBatch(other.id, "finished")).followUpId).not.toBeNull();
    expect((await warden.reachedBatch(id, state)).followUpId).toBeNull();
  });

  test("a batch that is still being fed takes no more, and its producer is told", async () => {
    const database = await store.create();
    const warden = openImport(database);
    const held = gate();
    async function* source() {
      await held.promise;
      for (;;) yield 1;
    }
    const call = warden.enqueueBatch("chunk", source(), { chunkSize: 1, refs, followUp }).catch((error) => error);
    await warden.reachedBatch("1", "filling");

    const { stdout } = await runCli(["jobs", "cancel", "--ref", "user=7", "--database", database.url]);
    held.open();

    expect(stdout).toBe("Cancelled what was still to come of 1 batch.\n");
    expect(await call).toBeInstanceOf(BatchIncompleteError);
    expect((await call).message).toContain("cancelled");
    expect([(await warden.getBatch("1")).state, await warden.jobs.list()]).toEqual(["cancelled", []]);
    expect(await warden.audit()).toMatchObject([{ action: "cancel", subject: "ref user=7", detail: "batch 1" }]);
  });

  test("a job that is requeued does not take up a cancelled batch, and goes on with the rest of its work", async () => {
    let fixed = false;
    function* source() {
      yield 1;
      if (!fixed) throw new PermanentError("the login expired");
      yield 2;
    }
    const parent = defineJob({
      name: "parent",
      run: (_, ctx) => ctx.enqueueBatch("chunk", source(), { chunkSize: 1, refs, followUp }),
    });
    const warden = openImport(await store.create(), { jobs: [parent] });
    const { id } = await warden.enqueue(parent, 0);
    await warden.startWorker();
    await warden.reachedBatch("1", "incomplete");

    await warden.jobs.cancel({ refs });
    fixed = true;
    await warden.dead.requeue({ ids: [id] });

    await warden.reached(id, "succeeded");
    await batchesChecked(warden);
    expect(await warden.getBatch("1")).toMatchObject({ state: "cancelled", items: { total: 1 }, followUpId: null });
  });

  test("it names a schedule that will make more jobs with the refs", async () => {
    const digest = defineJob({ name: "digest", refs: (user) => ({ user }), run() {} });
    const warden = openImport(await store.create(), { jobs: [digest] });
    for (const user of ["7", "70"])
      await warden.schedules.set(`digest-${user}`, { job: digest, input: user, every: "7d" });

    expect((await warden.jobs.cancel({ refs })).warnings).toEqual([
      expect.stringMatching(/schedules pause digest-7\b/),
    ]);
  });
});

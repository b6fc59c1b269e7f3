import { once } from "node:events";
import { expect, test } from "vitest";
import { defineJob, TransientError, UsageError } from "../../src/index.js";
import { describeStores } from "../support/databases.js";
import { gate, until } from "../support/wait.js";
import { hold, idsOf, refuse, scene } from "./scene.js";

describeStores("looking at jobs", (store) => {
  test("a job shows its masked input, its result and every attempt, as plain JSON", async () => {
    const { warden, enqueue, handle, reach } = await scene(store, { version: 3, retry: { backoff: [1] } });
    handle((_, ctx) => {
      if (ctx.attempt === 1) throw new TransientError("Busy");
      return { at: new Date(0) };
    });
    const id = await enqueue({ account: "acme", password: "hunter2-hunter2" });
    expect(await warden.getJob(id)).toMatchObject({ state: "queued", health: null, version: null, attempts: [] });
    await warden.startWorker();
    expect((await reach(id, "succeeded")).result).toEqual({ at: new Date(0) });
    const job = await warden.getJob(id, { masked: true });
    expect(job).toMatchObject({
      input: { account: "acme", password: "[redacted]" },
      refs: { account: "acme" },
      result: { at: "1970-01-01T00:00:00.000Z" },
      attempts: [
        { number: 1, version: 3, outcome: "failed", error: { message: "Busy" } },
        { number: 2, version: 3, outcome: "succeeded", error: null, endedAt: job.endedAt },
      ],
    });
    expect(JSON.parse(JSON.stringify(job))).toStrictEqual(job);
  });

  test("a running job shows its steps, its progress and its open attempt", async () => {
    const { warden, enqueue, handle } = await scene(store);
    const held = hold();
    handle(async (_, ctx) => {
      await ctx.step("Fetch", () => 1);
      await ctx.step("Export", () => {
        ctx.progress({ done: 12_430, total: 50_000 });
        return held.promise;
      });
    });
    const id = await enqueue();
    await warden.startWorker();
    await until(async () => (await warden.getJob(id))?.progress?.done);
    expect(await warden.getJob(id)).toMatchObject({
      health: "ok",
      steps: [
        { name: "Fetch", endedAt: expect.any(String) },
        { name: "Export", endedAt: null },
      ],
      progress: { step: "Export", done: 12_430, total: 50_000 },
      attempts: [{ number: 1, outcome: null, endedAt: null }],
    });
  });

  test("a job that has snoozed 100,000 times shows its latest 100 attempts", async () => {
    const { warden, database, enqueue } = await scene(store);
    const id = await enqueue();
    await database.query(`
      insert into jobwarden.attempts (job_id, started_at, ended_at, claim, number, version, abandoned, name, worker, outcome)
      with recursive n(i) as (select 1 union all select i + 1 from n where i < 100000)
      select ${id}, i, i, i, 1, 1, 0, 'mail', 'w', 'snoozed' from n`);
    const attempts = (await warden.getJob(id))?.attempts;
    expect(attempts).toHaveLength(100);
    expect(attempts?.at(-1)?.endedAt).toBe(new Date(100_000).toISOString());
  });

  test("the list is newest first across states, and narrows by name, state and refs", async () => {
    const other = defineJob({ name: "other", run: refuse });
    const { warden, enqueue, runMany, runOne, handle, drain } = await scene(store, {}, { jobs: [other] });
    const dead = await runMany(10);
    const { id: otherDead } = await warden.enqueue(other, {}, { refs: { account: "a1" } });
    await drain();
    handle(() => {});
    const queued = await enqueue({ account: "a1" }, { delay: "1h", refs: { region: "eu" } });
    const succeeded = await runOne({ account: "a1" });
    const list = async (options?: Parameters<typeof warden.jobs.list>[0]) => idsOf(await warden.jobs.list(options));

    expect(await list()).toEqual([succeeded, queued, otherDead, ...dead.toReversed()]);
    expect(await list({ name: "mail", limit: 4 })).toEqual([succeeded, queued, dead[9], dead[8]]);
    expect(await list({ state: "dead", limit: 2 })).toEqual([otherDead, dead[9]]);
    expect(await list({ state: "succeeded" })).toEqual([succeeded]);
    expect(await list({ state: "queued", name: "mail" })).toEqual([queued]);
    expect(await list({ state: "running" })).toEqual([]);
    expect(await list({ refs: { account: "a1" } })).toEqual([succeeded, queued, otherDead, dead[1]]);
    expect(await list({ refs: { account: "a1" }, name: "mail", state: "dead" })).toEqual([dead[1]]);
    expect(await list({ refs: { account: "a1", region: "eu" } })).toEqual([queued]);
    expect(await list({ name: "unknown" })).toEqual([]);
  });

  test("ten thousand jobs come back in one list", async () => {
    const { warden, mail } = await scene(store);
    await warden.enqueueMany(mail, Array(10_001).fill({}));
    expect(await warden.jobs.list({ limit: 10_000 })).toHaveLength(10_000);
    expect(await warden.jobs.list()).toHaveLength(100);
  });

  test("a wrong option is refused with its cause", async () => {
    const { warden } = await scene(store);
    await expect(warden.jobs.list({ stat: "dead" } as never)).rejects.toThrow('Did you mean "state"?');
    await expect(warden.jobs.list({ state: "ded" } as never)).rejects.toThrow('Did you mean "dead"?');
    await expect(warden.jobs.list({ limit: 0 })).rejects.toThrow(UsageError);
    await expect(warden.audit({ limit: 1.5 })).rejects.toThrow("whole number");
  });
});

describeStores("cancelling", (store) => {
  test("a queued job is cancelled with who and why, and its secrets are erased", async () => {
    const { warden, database, enqueue } = await scene(store);
    const id = await enqueue({ password: "hunter2-hunter2" });
    const result = await warden.jobs.cancel(id, { by: "dana", reason: "sent twice" });
    expect(result).toEqual({ ids: [id], skipped: [], warnings: [], dryRun: false });
    expect(await warden.getJob(id)).toMatchObject({
      state: "cancelled",
      note: "sent twice",
      attempts: [],
      audit: [{ action: "cancel", by: "dana", reason: "sent twice" }],
    });
    expect(await database.query("select secrets from jobwarden.finished")).toEqual([{ secrets: null }]);
  });

  test("cancelling a running job aborts its signal, and what it returns later changes nothing", async () => {
    const { warden, enqueue, handle } = await scene(store);
    const started = gate();
    const aborted = gate();
    const held = hold();
    handle(async (_, { signal }) => {
      started.open();
      await once(signal, "abort");
      aborted.open();
      await held.promise;
      return "late";
    });
    const id = await enqueue();
    const worker = await warden.startWorker();
    await started.promise;
    await warden.jobs.cancel(id);
    await aborted.promise;
    expect((await warden.getJob(id))?.attempts).toMatchObject([{ abandoned: true }]);
    held.open();
    await worker.stop();
    expect(await warden.getJob(id)).toMatchObject({
      state: "cancelled",
      result: null,
      attempts: [{ outcome: "cancelled" }],
    });
  });

  test("jobs are cancelled by key or by refs, and the others stay", async () => {
    const { warden, enqueue } = await scene(store);
    const keyed = await enqueue({}, { key: "K" });
    const acme = [await enqueue({ account: "acme" }), await enqueue({ account: "acme" })];
    const kept = await enqueue({ account: "globex" }, { key: "L" });
    expect((await warden.jobs.cancel({ name: "mail", key: "K" })).ids).toEqual([keyed]);
    expect((await warden.jobs.cancel({ name: "other", refs: { account: "acme" } })).ids).toEqual([]);
    expect((await warden.jobs.cancel({ refs: { account: "acme" } })).ids).toEqual(acme);
    expect(idsOf(await warden.jobs.list({ state: "queued" }))).toEqual([kept]);
    expect((await warden.audit()).map((entry) => entry.subject)).toEqual(["ref account=acme", "name mail, key K"]);
  });

  test("it says which jobs it skipped, and why", async () => {
    const { warden, enqueue, runOne } = await scene(store);
    const dead = await runOne();
    const queued = await enqueue();
    expect((await warden.jobs.cancel({ ids: [dead, "999", queued], name: "other" })).skipped).toEqual([
      { id: dead, reason: "wrong-state", message: expect.stringContaining("Dismiss it instead") },
      { id: "999", reason: "not-found", message: expect.stringContaining("no job 999") },
      { id: queued, reason: "not-selected", message: expect.any(String) },
    ]);
    expect(await warden.audit()).toEqual([]);
  });

  test("a selection that is empty or could mean too much is refused", async () => {
    const { warden, enqueue } = await scene(store);
    const id = await enqueue({ account: "acme" });
    const refs = { account: "acme", order: undefined };
    for (const options of [
      {},
      { name: "mail" },
      { key: "K" },
      { ids: [] },
      { refs: {} },
      { refs },
      { ids: ["mail"] },
    ]) {
      await expect(warden.jobs.cancel(options)).rejects.toThrow(UsageError);
    }
    expect((await warden.getJob(id))?.state).toBe("queued");
  });
});

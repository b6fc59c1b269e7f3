import { expect, test } from "vitest";
import { describeStores } from "../support/databases.js";
import { idsOf, scene } from "./scene.js";

describeStores("ids", (store) => {
  test.each([10n ** 9n, 2n ** 31n, 2n ** 53n, 2n ** 63n - 3n])(
    "ids around %s stay exact in every call",
    async (edge) => {
      const { warden, database, runMany, enqueue, handle, reach } = await scene(store);
      await warden.migrate();
      if (store.kind === "postgres") {
        await database.query(`alter table jobwarden.jobs alter id restart with ${edge - 1n}`);
      } else {
        await database.query("delete from sqlite_sequence where name = 'jobwarden.jobs'");
        await database.query(`insert into sqlite_sequence values ('jobwarden.jobs', ${edge - 2n})`);
      }
      const [a = "", b = "", c = "", d = ""] = [-1n, 0n, 1n, 2n].map((step) => String(edge + step));
      expect(await runMany(3)).toEqual([a, b, c]);
      expect(await enqueue({}, { delay: "1h" })).toBe(d);

      expect(await warden.getJob(c)).toMatchObject({
        id: c,
        refs: { account: "a2" },
        attempts: [{ outcome: "failed" }],
      });
      expect(idsOf(await warden.jobs.list())).toEqual([d, c, b, a]);
      expect(idsOf(await warden.jobs.list({ name: "mail", state: "dead" }))).toEqual([c, b, a]);
      expect(idsOf(await warden.jobs.list({ refs: { account: "a2" } }))).toEqual([c]);
      expect(idsOf(await warden.dead.list({ ids: [c] }))).toEqual([c]);
      expect((await warden.dead.groups())[0]?.sampleIds.toSorted()).toEqual([a, b, c].toSorted());
      expect((await warden.why(c)).findings[0]?.jobId).toBe(c);
      expect((await warden.why(d)).findings[0]?.facts[0]).toContain(`Job ${d} (mail) is delayed`);

      expect((await warden.jobs.cancel(d)).ids).toEqual([d]);
      expect((await warden.dead.dismiss({ ids: [b] })).ids).toEqual([b]);
      handle(() => {});
      await warden.startWorker();
      expect((await warden.dead.requeue({ ids: [c], input: { account: "new" }, canary: 1 })).canary?.ids).toEqual([c]);
      expect((await reach(c, "succeeded")).refs).toEqual({ account: "new" });
      expect((await warden.audit()).map((entry) => entry.sampleIds)).toEqual([[c], [b], [d]]);
      expect(idsOf(await warden.dead.list())).toEqual([a]);
    },
  );

  test("an id that no job can have is not found, and breaks nothing", async () => {
    const { warden, runOne } = await scene(store);
    await runOne();
    const tooLarge = String(2n ** 63n);
    for (const id of [tooLarge, "0", "-1", "1.0", "01", " 1", "1\n", "", "one", "1\0", undefined as never]) {
      expect(await warden.getJob(id)).toBeNull();
    }
    const notFound = { ids: [], skipped: [{ id: tooLarge, reason: "not-found" }] };
    expect(await warden.jobs.cancel(tooLarge)).toMatchObject(notFound);
    expect(await warden.dead.requeue({ ids: [tooLarge] })).toMatchObject(notFound);
    expect(await warden.dead.dismiss({ ids: [tooLarge] })).toMatchObject(notFound);
    expect(await warden.dead.list({ ids: [tooLarge] })).toEqual([]);
    expect(await warden.dead.groups({ incident: tooLarge })).toEqual([]);
    await expect(warden.why(tooLarge)).rejects.toThrow(`There is no job ${tooLarge}.`);
  });
});

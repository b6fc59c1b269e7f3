import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { defineJob } from "../../src/index.js";
import { checkRetrySafety, createTestWarden } from "../../src/testing/index.js";
import { describePostgres } from "../support/databases.js";
import { kit } from "./kit.js";

const book = defineJob({
  name: "book",
  retry: "none",
  run: (values: number[], ctx) =>
    ctx.transaction("Book", async (client) => {
      for (const value of values) await client.query("insert into ledger values ($1)", [value]);
    }),
});

/** A new database, and the application's own connection to it. */
async function connect(store) {
  const db = await store.create();
  const client = new pg.Client(db.url);
  await client.connect();
  onTestFinished(() => client.end());
  return { db, client };
}

describePostgres("ctx.transaction in the kit", (store) => {
  test("it commits once or not at all, alone or inside the test's own transaction", async () => {
    const { db, client } = await connect(store);
    await db.query("create table ledger (n int check (n > 0) unique deferrable initially deferred)");
    const committed = async () => (await db.query("select n from ledger order by n")).map(({ n }) => n);
    const config = { jobs: [book] };

    const report = await checkRetrySafety(config, book, [1], {
      client,
      reset: () => db.query("delete from ledger"),
      effects: committed,
    });
    expect(report.trials.map(({ verdict, effects }) => [verdict, effects])).toEqual(Array(3).fill(["safe", [1]]));

    const warden = await kit(config, { client });
    // A statement fails in the second job, and the commit in the third.
    const jobs = await warden.enqueueMany(book, [[2], [3, -1], [4, 4]]);
    await warden.drain();
    const views = await Promise.all(jobs.map(({ id }) => warden.getJob(id)));
    expect(views.map((view) => [view?.state, view?.steps[0]?.endedAt !== null])).toEqual([
      ["succeeded", true],
      ["dead", false],
      ["dead", false],
    ]);
    expect(await committed()).toEqual([1, 2]);

    await client.query("begin");
    await warden.run(book, [5]);
    await warden.run(book, [6, -1]);
    expect((await client.query("select n from ledger where n > 2")).rows).toEqual([{ n: 5 }]);
    await client.query("rollback");
    expect(await committed()).toEqual([1, 2]);
  });

  test("a helper's own COMMIT is refused, as on a worker", async () => {
    const { db, client } = await connect(store);
    await db.query("create table ledger (n int)");
    const job = defineJob({
      name: "job",
      run: (_, ctx) => ctx.transaction("Book", (tx) => tx.query("begin; insert into ledger values (1); commit")),
    });
    const { attempts } = await (await kit({ jobs: [job] }, { client })).run(job);
    expect(attempts.map(({ error }) => error?.message)).toEqual([expect.stringContaining("must not send COMMIT")]);
    expect((await client.query("commit; select n from ledger")).at(-1).rows).toEqual([]);
  });
});

test("ctx.transaction without a client fails the job and says what to pass, and a Pool is refused", async () => {
  const { attempts } = await (await kit({ jobs: [book] })).run(book, [1]);
  expect(attempts[0]?.error?.message).toContain("createTestWarden(config, { client })");
  await expect(createTestWarden({}, { client: new pg.Pool({ host: "127.0.0.1" }) })).rejects.toThrow(/one connection/);
});

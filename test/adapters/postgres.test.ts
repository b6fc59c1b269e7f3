import { inspect } from "node:util";
import pg from "pg";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { fromKnex, fromPrisma } from "../../src/adapters/index.js";
import { defineJob, QueueFullError } from "../../src/index.js";
import { openWarden } from "../engine/wardens.js";
import { describePostgres } from "../support/databases.js";
import { gate } from "../support/wait.js";
import { awkwardInput, awkwardText } from "./awkward-text.js";
import { libraries } from "./libraries.js";

const mail = defineJob({ name: "mail" });
const capped = defineJob({ name: "capped", queue: "capped" });
const dropping = defineJob({ name: "dropping", queue: "dropping", onDead() {} });
const config = {
  jobs: [mail, capped, dropping],
  queues: {
    capped: { maxDepth: 2, enqueueRate: { limit: 100, per: "1h", burst: 100 } },
    dropping: { maxDepth: 1, whenFull: "drop-oldest" },
  },
};

/** A job whose enqueue stands still in its schema until the gate opens. */
function heldBy({ promise }) {
  const validate = (value) => promise.then(() => ({ value }));
  return defineJob({ name: "mail", input: { "~standard": { version: 1, vendor: "test", validate } } });
}

async function connectTo({ url }) {
  const client = new pg.Client(url);
  await client.connect();
  onTestFinished(() => client.end());
  return client;
}

describePostgres("enqueueing in a library's transaction", (store) => {
  // A database costs more than all of these checks, so each library gets one.
  test.for(libraries)("$name commits and undoes jobs with its own writes, under every rule", async (library) => {
    const database = await store.create({ bare: true });
    const warden = openWarden(database, config);
    const { transaction, execute } = library.connect(database.url);
    const enqueue = (tx, job, input, options) => warden.enqueue(job, input, { ...options, tx: library.adapter(tx) });
    const orders = async () => (await database.query("select id from orders order by id")).map((row) => row.id);
    const inputOf = async ({ id }) => (await warden.getJob(id))?.input;
    await database.query("create table orders (id int)");

    const first = await transaction(async (tx) => {
      await execute(tx, "insert into orders values (1)");
      const job = await enqueue(tx, mail, "first");
      expect(await warden.getJob(job.id), "before the commit").toBeNull();
      return job;
    });
    expect(await inputOf(first), "the first use of an empty database").toBe("first");

    let undone;
    const failing = transaction(async (tx) => {
      await execute(tx, "insert into orders values (2)");
      undone = await enqueue(tx, mail, "undone");
      throw new Error("changed my mind");
    });
    await expect(failing).rejects.toThrow("changed my mind");
    expect(await warden.getJob(undone.id), "after a rollback").toBeNull();

    await database.query(`alter table jobwarden.jobs alter id restart with ${2n ** 53n + 1n}`);
    const many = await transaction((tx) => warden.enqueueMany(mail, [1, 2, 3], { tx: library.adapter(tx) }));
    expect(many.map((job) => job.id)).toEqual(["9007199254740993", "9007199254740994", "9007199254740995"]);
    expect(await Promise.all(many.map(inputOf))).toEqual([1, 2, 3]);

    const keyed = { key: awkwardText, refs: { order_note: awkwardText } };
    const together = await transaction((tx) => Promise.all([1, 2].map((n) => enqueue(tx, mail, n, keyed))));
    const replaced = await transaction((tx) => enqueue(tx, mail, awkwardInput, { ...keyed, onDuplicate: "replace" }));
    expect([...together, replaced]).toEqual([true, false, false].map((created) => ({ id: replaced.id, created })));
    expect(await warden.getJob(replaced.id)).toMatchObject({ input: awkwardInput, ...keyed });

    await transaction(async (tx) => {
      await enqueue(tx, capped, 1);
      await enqueue(tx, capped, 2);
      await expect(enqueue(tx, capped, 3)).rejects.toThrow(QueueFullError);
      await execute(tx, "insert into orders values (3)");
    });
    expect(await database.query("select input from jobwarden.jobs where name = 'capped'")).toHaveLength(2);
    expect(await orders()).toEqual([1, 3]);

    await (await warden.startWatchdog()).stop();
    const oldest = await transaction((tx) => enqueue(tx, dropping, 1));
    await transaction((tx) => enqueue(tx, dropping, 2));
    expect(await warden.getJob(oldest.id)).toMatchObject({ state: "dead", deadReason: "dropped" });
    expect(await database.query("select input from jobwarden.jobs where queue = 'on-dead'")).toEqual([{ input: "1" }]);

    const readOnly = transaction(async (tx) => {
      await execute(tx, "set transaction read only");
      await enqueue(tx, mail, "a private note");
    });
    const error = await readOnly.catch((thrown) => thrown);
    expect(error.message).toContain("read-only transaction");
    expect(inspect(error, { depth: 9 })).not.toContain("a private note");

    const ended = await transaction(async (tx) => ({ tx }));
    await expect(enqueue(ended.tx, mail, "too late")).rejects.toThrow();
    expect(await database.query(`select 1 from jobwarden.jobs where input like '%too late%'`)).toEqual([]);
  });

  test("a wrong tx is refused with the way out, before any table is made", async () => {
    const database = await store.create({ bare: true });
    const warden = openWarden(database, config);

    for (const { adapter, connect } of libraries) {
      const { root, transaction } = connect(database.url);
      expect(() => adapter(root)).toThrow(`${adapter.name} was not given a transaction. Pass it the tx of`);
      await transaction(async (tx) => {
        await expect(warden.enqueue(mail, 1, { tx })).rejects.toThrow(`Pass { tx: ${adapter.name}(tx) }`);
        expect(() => (adapter === fromKnex ? fromPrisma : fromKnex)(tx)).toThrow(`Use ${adapter.name}.`);
      });
    }
    for (const tx of [null, {}, "tx"]) {
      await expect(warden.enqueue(mail, 1, { tx })).rejects.toThrow(/tx must be the pg client.*jobwarden\/adapters/);
    }
    expect(() => warden.enqueueSync(mail, 1, { tx: {} })).toThrow("On PostgreSQL, use await warden.enqueue(");
    expect(await database.query("select 1 from pg_namespace where nspname = 'jobwarden'")).toEqual([]);
  });

  test("an enqueue that outlasts a rollback stores nothing, by itself or in the connection's next transaction", async () => {
    const database = await store.create();
    const warden = openWarden(database, { jobs: [mail], queues: { default: {} } });

    for (const { name, adapter, connect } of libraries) {
      const { transaction } = connect(database.url);
      await transaction((tx) => warden.enqueue(mail, "kept", { tx: adapter(tx) }));
      const [duringRollback, inNext] = [gate(), gate()];
      let late;
      const failing = transaction(async (tx) => {
        const enqueue = (hold) => warden.enqueue(heldBy(hold), name, { tx: adapter(tx) });
        late = Promise.allSettled([enqueue(duringRollback), enqueue(inNext)]);
        setImmediate(duringRollback.open);
        throw new Error("declined");
      });
      await expect(failing).rejects.toThrow("declined");
      await transaction(async () => {
        inNext.open();
        await late;
      });
      expect(await late, name).toMatchObject([{ status: "rejected" }, { status: "rejected" }]);
    }

    expect(await database.query("select distinct input from jobwarden.jobs")).toEqual([{ input: '"kept"' }]);
  });

  test("on a busy pg client an enqueue waits its turn, and is refused if a rollback is ahead of it", async () => {
    const database = await store.create();
    const warden = openWarden(database, { jobs: [mail], queues: { default: {} } });
    const tx = await connectTo(database);

    await tx.query("begin");
    await warden.enqueue(mail, 1, { tx });
    await Promise.all([tx.query("select 1"), warden.enqueue(mail, 2, { tx })]);
    expect((await tx.query("select 1 from jobwarden.jobs")).rows).toHaveLength(2);
    const behindRollback = Promise.all([tx.query("rollback"), warden.enqueue(mail, 3, { tx })]);

    await expect(behindRollback).rejects.toThrow("tx is in no open transaction");
    expect(await database.query("select 1 from jobwarden.jobs")).toEqual([]);
  });

  test("a tx on another database that has the tables too is refused, and one pool is asked only once", async () => {
    const [ours, other] = [await store.create(), await store.create()];
    const warden = openWarden(ours, config);
    await openWarden(other).migrate();

    for (const { name, adapter, connect } of libraries) {
      const [right, wrong] = [connect(ours.url), connect(other.url)];
      const enqueue = (tx) => warden.enqueue(mail, 1, { tx: adapter(tx) });
      await right.transaction(enqueue);
      await wrong.transaction((tx) => expect(enqueue(tx), name).rejects.toThrow("tx is on another database"));

      await right.transaction(async (tx) => {
        const adapted = adapter(tx)["~adapted"];
        const sent = adapted.send ? vi.spyOn(adapted, "send") : vi.spyOn(adapted.handle, "query");
        await warden.enqueue(mail, 2, { tx: { "~adapted": adapted } });
        expect(sent, name).toHaveBeenCalledOnce();
      });
    }

    expect(await other.query("select 1 from jobwarden.jobs")).toEqual([]);
  });

  test("a development server's reload does not fail an enqueue that is under way", async () => {
    vi.stubEnv("NODE_ENV", "development");
    onTestFinished(() => void vi.unstubAllEnvs());
    const database = await store.create();
    const [tx, hold] = [await connectTo(database), gate()];
    await tx.query("begin");
    const underWay = openWarden(database).enqueue(heldBy(hold), 1, { tx });

    void openWarden(database);
    hold.open();

    expect((await underWay).created).toBe(true);
  });

  test("a pg client with no open transaction is refused", async () => {
    const database = await store.create();
    const warden = openWarden(database, config);
    const tx = await connectTo(database);

    await expect(warden.enqueue(mail, 1, { tx })).rejects.toThrow("tx is in no open transaction");
    expect(await database.query("select 1 from jobwarden.jobs")).toEqual([]);
  });
});

describe.for([...new Set(libraries.map((library) => library.adapter))])("an adapter", (adapter) => {
  test(`${adapter.name} says what it wants when it gets nothing`, () => {
    expect(() => adapter(undefined)).toThrow(`${adapter.name} was not given a transaction`);
  });
});

import Sqlite from "better-sqlite3";
import { drizzle } from "drizzle-orm/better-sqlite3";
import pg from "pg";
import { expect, onTestFinished, test, vi } from "vitest";
import { fromDrizzle } from "../../../src/adapters/index.js";
import { resolveConfig } from "../../../src/app/config.js";
import { generateKey } from "../../../src/base/secrets/seal.js";
import { openStore } from "../../../src/engine/schema/open.js";
import { deliveryTask } from "../../../src/engine/wait/deliveries.js";
import { postgresEmitter } from "../../../src/engine/wait/postgres-events.js";
import { sweepTask } from "../../../src/engine/wait/sweep.js";
import { DatabaseUnavailableError, defineJob, InvalidInputError } from "../../../src/index.js";
import { createTestWarden } from "../../../src/testing/index.js";
import { awkwardInput, awkwardText } from "../../adapters/awkward-text.js";
import { libraries } from "../../adapters/libraries.js";
import { inbox } from "../../alerts/mailer.js";
import { configText, createProject } from "../../cli/project.js";
import { serve } from "../../http/scene.js";
import { describePostgres, describeSqlite, describeStores } from "../../support/databases.js";
import { startProxy } from "../../support/proxy.js";
import { gate } from "../../support/wait.js";
import { openWarden, outcomesOf } from "../wardens.js";

const waiter = defineJob({ name: "waiter", run: (key: string, ctx) => ctx.waitFor("Wait", key, { timeout: "1d" }) });
const plain = defineJob({ name: "plain", run: () => "done" });

/** With no check in the time of a test, so that the watchdog cannot make up for a wake-up that was missed. */
async function open(database, { jobs = [], ...config } = {}) {
  const warden = openWarden(database, { jobs: [waiter, plain, ...jobs], checkEvery: "1m", ...config });
  const worker = await warden.startWorker({ concurrency: 10 });
  return {
    warden,
    worker,
    async suspend(key, job = waiter) {
      const { id } = await warden.enqueue(job, key);
      await warden.reached(id, "suspended");
      return id;
    },
    events: () => database.query("select * from jobwarden.events order by key"),
  };
}

describeStores("emit", (store) => {
  test("an event is sealed, keeps its refs, and reaches its waiter whole", async () => {
    const { warden, suspend, events } = await open(await store.create(), { encryptionKeys: [generateKey()] });
    const id = await suspend("k");
    await warden.emit("k", { password: "plum-7731-quince" }, { refs: { account: 7, none: null } });
    expect(await warden.result(waiter, id)).toEqual({ password: "plum-7731-quince" });
    expect(await events()).toMatchObject([{ refs: '{"account":"7"}' }]);
    expect(JSON.stringify(await events())).not.toContain("plum");
  });

  test("wrong use stores nothing, and neither does a secret in production with no key", async () => {
    vi.stubEnv("NODE_ENV", "production");
    onTestFinished(() => void vi.unstubAllEnvs());
    const database = await store.create();
    const warden = openWarden(database);
    await warden.migrate();
    await expect(warden.emit("k", { password: "plum-7731-quince" })).rejects.toThrow("never stored unsealed");
    await expect(warden.emit("", 1)).rejects.toThrow("An event's key must be a text");
    await expect(warden.emit("k", "x".repeat(2 ** 21))).rejects.toThrow(InvalidInputError);
    await expect(warden.emit("k", 1, { ref: {} })).rejects.toThrow('Did you mean "refs"');
    expect(await database.query("select * from jobwarden.events")).toEqual([]);
  });

  test("ctx.emit inherits the job's refs, and its secrets stay secret in the event and in the waiter", async () => {
    const teller = defineJob({
      name: "teller",
      secrets: ["pin"],
      run: async ({ pin }, { emit }) => [await emit("k", { note: `use ${pin}` }), await emit("k", 2)],
    });
    const logger = defineJob({
      name: "logger",
      async run(key, ctx) {
        const { note } = await ctx.waitFor("Wait", key, { timeout: "1d" });
        ctx.log.info(`Heard: ${note}`);
        return note;
      },
    });
    const config = { jobs: [teller, logger], encryptionKeys: [generateKey()] };
    const { warden, suspend, events } = await open(await store.create(), config);
    const waiting = await suspend("k", logger);
    const { id } = await warden.enqueue(teller, { pin: "plum-7731" }, { refs: { account: "acme" } });
    expect(await warden.result(teller, id)).toEqual([{ created: true }, { created: false }]);
    expect(await warden.result(logger, waiting)).toBe("use plum-7731");
    expect(await events()).toMatchObject([{ refs: '{"account":"acme"}' }]);
    const shown = JSON.stringify([await events(), warden.logs, await warden.getJob(waiting, { masked: true })]);
    expect(shown).toContain("Heard: use");
    expect(shown).not.toContain("plum");
  });

  test("a burst shares its commits, and each emit gets its own answer", async () => {
    const database = await store.create();
    const { warden, suspend, events } = await open(database);
    const ids = [await suspend("k7"), await suspend("k299")];
    await warden.emit("k0", "earlier");

    const answers = await Promise.all(Array.from({ length: 600 }, (_, n) => warden.emit(`k${n >> 1}`, n)));

    expect(answers).toEqual(answers.map((_, n) => ({ created: n > 0 && n % 2 === 0 })));
    expect(await Promise.all(ids.map((id) => warden.result(waiter, id)))).toEqual([14, 598]);
    expect((await events()).filter(({ taken }) => taken).map(({ key }) => key)).toEqual(["k299", "k7"]);
    // PostgreSQL tells the transaction, and SQLite only the statement's time.
    const commit = store.kind === "postgres" ? "xmin::text" : "emitted_at";
    expect((await database.query(`select distinct ${commit} from jobwarden.events`)).length).toBeLessThanOrEqual(4);
  });

  test("an attempt that has lost its job emits nothing", async () => {
    const [started, go, tried] = [gate(), gate(), gate<unknown>()];
    const late = defineJob({
      name: "late",
      async run(_, ctx) {
        started.open();
        await go.promise;
        tried.open(await ctx.emit("k").catch((error) => error));
      },
    });
    const database = await store.create();
    const { warden, events } = await open(database, { jobs: [late] });
    await warden.enqueue(late, {});
    await started.promise;
    await database.query("update jobwarden.jobs set claim = claim + 1000000");
    go.open();
    expect(await tried.promise).toBeInstanceOf(Error);
    expect(await events()).toEqual([]);
  });

  test("an enqueue token emits over HTTP", async () => {
    const { warden, suspend, events } = await open(await store.create());
    const { as } = await serve(warden);
    const id = await suspend("paid:1");
    const post = (body) => as("enqueue").post("/api/events", body);
    const body = { key: "paid:1", data: { amount: 20 }, refs: { account: "acme" } };
    expect(await post(body)).toMatchObject({ status: 201, json: { created: true } });
    expect(await post({ key: "paid:1" })).toMatchObject({ status: 200, json: { created: false } });
    for (const bad of [{}, { key: " " }, { key: "k", tx: 1 }]) expect((await post(bad)).status).toBe(400);
    expect(await warden.result(waiter, id)).toEqual({ amount: 20 });
    expect(await events()).toMatchObject([{ refs: '{"account":"acme"}' }]);
  });

  test("the command line emits, and so does an isolated job", async () => {
    const more = `defineJob({ name: "relay", isolation: "process",
      run: async (_, ctx) => ctx.emit("out", await ctx.waitFor("In", "in", { timeout: "1d" })) })`;
    const database = await store.create();
    const { run, json, write, add, library, startWorker } = createProject({
      database: database.url,
      config: configText({ more }),
    });
    write("data.json", '{"n": 1}');
    expect((await run("emit", "in", "data.json")).stderr).toContain("write --file data.json");
    expect(await json("emit", "in", "--file", "data.json", "--ref", "account=acme")).toEqual({ created: true });
    expect((await run("emit", "in", '{"n": 2}')).stdout).toContain("has an event already");
    const id = await add("relay");
    await startWorker();
    expect(await library().result("relay", id)).toEqual({ created: true });
    expect(await database.query("select key, value, refs from jobwarden.events order by key")).toEqual([
      { key: "in", value: '{"result":{"n":1}}', refs: '{"account":"acme"}' },
      { key: "out", value: '{"result":{"n":1}}', refs: null },
    ]);
  });

  test("an application that only emits raises the alarm when no worker is left", async () => {
    const database = await store.create();
    const { suspend, worker } = await open(database, { checkEvery: 100, alerts: undefined });
    const id = await suspend("k");
    await worker.stop();
    await database.query("delete from jobwarden.task_locks");
    const team = inbox();
    const alerts = { groupWait: 0, channels: { team }, rules: { "no-worker": { after: "1s" } } };
    const app = openWarden(database, { workerTimeout: "1s", alerts });
    if (store.kind === "sqlite") await app.emit("k");
    else await inTransaction(database, (tx) => app.emit("k", 1, { tx }));
    await app.reached(id, "queued");
    expect((await team.got("opened")).data).toMatchObject({ rule: "no-worker", count: 1 });
  });
});

async function begin({ url }, level = "read committed") {
  const client = new pg.Client(url);
  await client.connect();
  onTestFinished(() => client.end());
  await client.query(`begin isolation level ${level}`);
  await client.query("select 1");
  return client;
}

async function inTransaction(database, work) {
  const tx = await begin(database);
  await work(tx);
  await tx.query("commit");
}

describePostgres("emit in the caller's transaction", (store) => {
  test.for(libraries)("$name commits and undoes it", async (library) => {
    const database = await store.create();
    const { warden, suspend, events } = await open(database);
    const { transaction } = library.connect(database.url);
    const emit = (tx, data) => warden.emit(awkwardText, data, { tx: library.adapter(tx), refs: { a: awkwardText } });
    const id = await suspend(awkwardText);
    const undone = transaction((tx) => emit(tx, "undone").then(() => Promise.reject(new Error("changed my mind"))));
    await expect(undone).rejects.toThrow("changed my mind");
    expect(await events()).toEqual([]);
    const answers = await transaction((tx) => Promise.all([emit(tx, awkwardInput), emit(tx, 2)]));
    expect(answers).toEqual([{ created: true }, { created: false }]);
    expect(await warden.result(waiter, id)).toEqual(awkwardInput);
    expect(await events()).toMatchObject([{ taken: 1, undelivered: 0 }]);
  });

  test.for(["read committed", "repeatable read", "serializable"])(
    "under %s it wakes each job once, whenever that began to wait",
    async (level) => {
      const database = await store.create();
      const { warden, suspend } = await open(database);
      const beforeBegin = await suspend("k");
      const tx = await begin(database, level);
      const beforeEmit = await suspend("k");
      await warden.emit("k", "yes", { tx });
      const beforeCommit = await suspend("k");
      const racing = await warden.enqueueMany(waiter, Array(20).fill("k"));
      await tx.query("commit");
      for (const { id } of racing) expect(await warden.result(waiter, id)).toBe("yes");
      for (const id of [beforeBegin, beforeEmit, beforeCommit]) {
        expect(await warden.result(waiter, id)).toBe("yes");
        expect(outcomesOf(await warden.getJob(id))).toEqual(["suspended", "succeeded"]);
      }
    },
  );

  test("an open one holds up no worker, and after its rollback another emit of the key stands", async () => {
    const release = gate();
    const child = defineJob({ name: "child", run: () => release.promise.then(() => "child") });
    const racer = defineJob({
      name: "racer",
      run: (key, ctx) => Promise.race([ctx.waitFor("Wait", key, { timeout: "1d" }), ctx.call("Child", child, {})]),
    });
    const teller = defineJob({ name: "teller", run: (_, ctx) => ctx.emit("k", "second") });
    const database = await store.create();
    const { warden, suspend } = await open(database, { jobs: [child, racer, teller] });
    const [waiting, racing, unwanted] = [await suspend("k"), await suspend("k", racer), await suspend("k")];
    const tx = await begin(database);
    await warden.emit("k", "first", { tx });

    // More of them than the warden has connections.
    const tellers = await warden.enqueueMany(teller, [1, 2, 3, 4]);
    for (const { id } of tellers) await warden.reached(id, "running");
    release.open();
    expect(await warden.result(racer, racing)).toBe("child");
    expect(await warden.result(plain, (await warden.enqueue(plain)).id)).toBe("done");
    await warden.jobs.cancel(unwanted);
    expect((await warden.getJob(waiting)).state).toBe("suspended");

    await tx.query("rollback");
    expect(await warden.result(waiter, waiting)).toBe("second");
    const answers = await Promise.all(tellers.map(({ id }) => warden.result(teller, id)));
    expect(answers.filter(({ created }) => created)).toHaveLength(1);
  });

  test("an open one holds up only the emits of its own key in a burst", async () => {
    const database = await store.create();
    const warden = openWarden(database, { alerts: undefined });
    const tx = await begin(database);
    await warden.emit("held", "first", { tx });

    const burst = ["a", "held", "b", "c", "held", "a"].map((key) => warden.emit(key).then(({ created }) => created));

    expect(await Promise.all([burst[0], burst[2], burst[3], burst[5]])).toEqual([true, true, true, false]);
    await tx.query("commit");
    expect(await Promise.all([burst[1], burst[4]])).toEqual([false, false]);
  });

  test("a waiter whose row is locked gets the event later, and the others at once", async () => {
    const database = await store.create();
    const { warden, suspend } = await open(database);
    const [locked, free] = [await suspend("k"), await suspend("k")];
    const other = await begin(database);
    await other.query("select 1 from jobwarden.jobs where id = $1 for update", [locked]);
    await inTransaction(database, (tx) => warden.emit("k", 1, { tx }));
    expect(await warden.result(waiter, free)).toBe(1);
    await other.query("rollback");
    expect(await warden.result(waiter, locked)).toBe(1);
  });

  test("a single run delivers what was committed while no worker ran", async () => {
    const database = await store.create();
    const warden = openWarden(database, { jobs: [waiter], alerts: undefined });
    const { id } = await warden.enqueue(waiter, "k");
    await warden.workOnce();
    await inTransaction(database, (tx) => warden.emit("k", 1, { tx }));
    await warden.workOnce();
    expect(await warden.result(waiter, id, { timeout: 0 })).toBe(1);
    expect(await warden.incidents.list()).toEqual([]);
  });

  test("the sweep does not take an event that awaits its delivery for a missed wake-up", async () => {
    const database = await store.create();
    const { warden, worker, suspend } = await open(database, { alerts: undefined });
    const id = await suspend("k");
    await worker.stop();
    await inTransaction(database, (tx) => warden.emit("k", 1, { tx }));
    const settings = resolveConfig({ database: database.url, logger: false }, {});
    const own = openStore(settings.target, settings.logger);
    onTestFinished(() => own.close());
    await sweepTask(own, settings).runOnce();
    expect((await warden.getJob(id)).state).toBe("suspended");
    await deliveryTask(own).runOnce();
    expect((await warden.getJob(id)).state).toBe("queued");
  });

  test("a wrong tx is refused with the way out", async () => {
    const database = await store.create();
    const warden = openWarden(database);
    const tx = await begin(database);
    await tx.query("commit");
    await expect(warden.emit("k", 1, { tx })).rejects.toThrow('Await "begin" before the emit');
    await expect(warden.emit("k", 1, { tx: await begin(await store.create()) })).rejects.toThrow("another database");
    expect(() => warden.emitSync("k", 1, { tx })).toThrow("use await warden.emit(key, data, { tx })");
  });
});

describePostgres("an emit whose reply is lost", (store) => {
  test.for([/commit\0/, /insert into jobwarden.events/])(
    "is sent again after %s, and knows its own event",
    async (match) => {
      const proxy = await startProxy((await store.create()).url);
      const warden = openWarden(proxy, { alerts: undefined });
      await warden.migrate();
      const lost = proxy.loseReplyTo(match);
      const answers = await Promise.all(["k", "k", "other"].map((key) => warden.emit(key, 1)));
      expect(answers.map(({ created }) => created)).toEqual([true, false, true]);
      await lost;
      expect(await warden.emit("k", 1)).toEqual({ created: false });
    },
  );
});

test("a burst of emits waits out one timeout of a silent database, and not one for each batch", async () => {
  const now = vi.spyOn(performance, "now").mockReturnValue(0);
  onTestFinished(() => now.mockRestore());
  const write = vi.fn(async () => {
    now.mockReturnValue(performance.now() + 10_000);
    throw new DatabaseUnavailableError("No answer.");
  });
  const emit = postgresEmitter({ location: "here", dropped: false }, write);
  const event = (n) => ({ key: `k${n}`, value: { text: "{}", secrets: null }, refs: null });

  const errors = await Promise.all(Array.from({ length: 500 }, (_, n) => emit(event(n)).catch((error) => error)));

  expect(write).toHaveBeenCalledOnce();
  expect(errors.at(-1).message).toMatch(/^The event was not sent.* No answer\.$/);
});

describeSqlite("emitSync", (store) => {
  test("it commits and is undone with the caller's transaction", async () => {
    const database = await store.create();
    const { warden, suspend, events } = await open(database);
    const db = new Sqlite(database.url.slice("sqlite:".length));
    onTestFinished(() => void db.close());
    const id = await suspend("k");
    const undone = db.transaction(() => {
      warden.emitSync("k", "undone", { tx: db });
      throw new Error("changed my mind");
    });
    expect(() => undone.immediate()).toThrow("changed my mind");
    expect([await events(), (await warden.getJob(id)).state]).toEqual([[], "suspended"]);
    expect(() => warden.emitSync("k", 1, { tx: db })).toThrow("Call emitSync inside db.transaction");
    await expect(warden.emit("k", 1, { tx: db })).rejects.toThrow("call warden.emitSync(key, data, { tx })");

    const answer = drizzle(db).transaction((tx) => warden.emitSync("k", "kept", { tx: fromDrizzle(tx) }), {
      behavior: "immediate",
    });
    expect([answer, await warden.result(waiter, id)]).toEqual([{ created: true }, "kept"]);
  });
});

test("the test kit takes any tx, and stores the event at once", async () => {
  const warden = await createTestWarden({ jobs: [waiter] });
  onTestFinished(() => warden.close());
  const jobs = await warden.enqueueMany(waiter, ["a", "b"]);
  await warden.drain();
  await warden.emit("a", 1, { tx: {} });
  warden.emitSync("b", 2, { tx: {} });
  await warden.drain();
  expect(await Promise.all(jobs.map(({ id }) => warden.result(waiter, id)))).toEqual([1, 2]);
});

import Sqlite from "better-sqlite3";
import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { defineJob, PermanentError } from "../../../src/index.js";
import { openScene } from "../../http/scene.js";
import { describePostgres, describeSqlite, describeStores } from "../../support/databases.js";
import { gate, until } from "../../support/wait.js";
import { kit, secondsIn } from "../../testing/kit.js";
import { openWarden } from "../wardens.js";

type Edit = { doc: number; edit?: number };
const key = (input: Edit) => input.doc;
const debounced = (options = {}) =>
  defineJob<Edit>({ name: "index", debounce: { key, wait: "1h" }, run() {}, ...options });

test.each([
  [{ wait: "30s", atMost: "100s" }, [80, 100], [180, 200]],
  [{ wait: "30s" }, [280, 300], [320, 350]],
])("steady edits under %o run at the bound, with the last input", async (times, ...expected) => {
  const runs: number[][] = [];
  const run = ({ edit }, ctx) => void runs.push([edit, secondsIn(ctx.now())]);
  const index = debounced({ debounce: { key, ...times }, run });
  const warden = await kit({ jobs: [index] });
  for (let second = 0; second <= expected[1][0]; second += 20) {
    await warden.enqueue(index, { doc: 1, edit: second });
    await warden.advance("20s");
  }
  await warden.advance("1m");
  expect(runs).toEqual(expected);
});

test.each(["retry", "wait"])("enqueues during a %s make one more run, after it, also with perKey", async (kind) => {
  const ends: number[][] = [];
  const index = debounced({
    debounce: { key, wait: "1s" },
    perKey: { key: () => "acme", concurrency: 5 },
    retry: { backoff: ["1m"] },
    async run({ edit }, ctx) {
      if (edit === 1 && kind === "wait") await ctx.sleep("Rest", "1m");
      else if (edit === 1 && ctx.attempt === 1) throw new Error("Not yet");
      ends.push([edit, secondsIn(ctx.now())]);
    },
  });
  const warden = await kit({ jobs: [index] });
  for (const edit of [1, 2, 3]) {
    await warden.enqueue(index, { doc: 1, edit });
    await warden.advance("10s");
  }
  await warden.advance("5m");
  expect(ends).toEqual([
    [1, 61],
    [3, 61],
  ]);
});

test("what cannot work with debounce is refused with the reason", async () => {
  expect(() => debounced({ perKey: { key, ordered: true } })).toThrow("debounce drops all inputs but the last");
  expect(() => debounced({ debounce: { key } })).toThrow("debounce.wait is required");
  expect(() => debounced({ debounce: { key, wait: "1m", atMost: "1s" } })).toThrow("atMost is shorter than wait");

  const index = debounced();
  const caller = defineJob({ name: "caller", run: (_, ctx) => ctx.call("Index", index, { doc: 1 }) });
  const warden = await kit({ jobs: [index, caller] });
  for (const option of [
    { key: "k" },
    { delay: 0 },
    { runAt: new Date() },
    { onDuplicate: "keep" },
    { keepKeyFor: "1h" },
  ]) {
    await expect(warden.enqueue(index, { doc: 1 }, option as object)).rejects.toThrow(
      `Leave out ${Object.keys(option)}.`,
    );
  }
  await expect(warden.enqueue(index, {} as Edit)).rejects.toThrow('The debounce function of "index" failed');
  const merges = '"index" has debounce, which merges its jobs';
  const schedule = { job: index, input: { doc: 1 }, every: "1d" };
  await expect(kit({ jobs: [index], schedules: { nightly: schedule } })).rejects.toThrow(merges);
  await expect(warden.schedules.set("nightly", schedule)).rejects.toThrow(merges);
  await expect(warden.enqueueBatch("index", [1])).rejects.toThrow(merges);
  await expect(warden.enqueueBatch("caller", [1], { followUp: { job: index, input: { doc: 1 } } })).rejects.toThrow(
    merges,
  );
  expect(await warden.run(caller)).toMatchObject({
    deadReason: "permanent",
    attempts: [{ error: { message: expect.stringContaining(merges) } }],
  });
  expect(await warden.jobs.list({ name: "index" })).toEqual([]);
});

test("a dead letter's corrected input must keep its debounce key", async () => {
  const index = debounced({ run: () => Promise.reject(new PermanentError("Refused")) });
  const warden = await kit({ jobs: [index] });
  const ids = [(await warden.enqueue(index, { doc: 1 })).id];
  await warden.advance("1h");
  await expect(warden.dead.requeue({ ids, input: { doc: 2 } })).rejects.toThrow("another debounce key");
  expect(await warden.dead.requeue({ ids, input: { doc: 1, edit: 2 } })).toMatchObject({ ids });
});

describeStores("a debounced job", (store) => {
  test("takes the last input from every way of enqueueing, and why says so", async () => {
    const index = debounced();
    const editor = defineJob({ name: "editor", run: (edit: number, ctx) => ctx.enqueue(index, { doc: 1, edit }) });
    const { warden, as } = await openScene(store, { jobs: [index, editor] });
    const { id } = await warden.enqueue(index, { doc: 1, edit: 0 });
    const edits = (last: number) => Array.from({ length: last + 1 }, (_, edit) => ({ doc: 1, edit }));
    const ways = {
      1: () => warden.enqueueMany(index, edits(1)),
      2: () => as("enqueue").post("/api/jobs", { name: "index", input: { doc: 1, edit: 2 } }),
      3: () => as("enqueue").post("/api/jobs/bulk", { name: "index", inputs: edits(3) }),
      4: () => warden.enqueue(editor, 4).then(() => warden.workOnce()),
      2001: () => warden.enqueueStream(index, edits(2001)),
    };
    for (const [edit, enqueue] of Object.entries(ways)) {
      await enqueue();
      expect(await warden.jobs.list({ name: "index" })).toMatchObject([
        { id, key: "1", input: { edit: Number(edit) } },
      ]);
    }
    expect((await warden.enqueue(index, { doc: 2 })).created).toBe(true);
    expect((await warden.why(id)).findings[0]?.facts).toContainEqual(expect.stringContaining("It is debounced"));
  });

  test("runs once more after enqueues during its run, and never beside it", async () => {
    const held = gate();
    const runs: number[] = [];
    const index = debounced({
      debounce: { key, wait: 1 },
      async run({ doc, edit }) {
        if (doc === 1 && runs.push(edit) === 1) await held.promise;
      },
    });
    const warden = openWarden(await store.create(), { jobs: [index] });
    await warden.startWorker();
    await warden.enqueue(index, { doc: 1, edit: 1 });
    await until(() => runs.length === 1);
    await warden.enqueue(index, { doc: 1, edit: 2 });
    const { id } = await warden.enqueue(index, { doc: 1, edit: 3 });
    await warden.reached((await warden.enqueue(index, { doc: 2 })).id, "succeeded");
    expect(runs).toEqual([1]);
    held.open();
    await warden.reached(id, "succeeded");
    expect(runs).toEqual([1, 3]);
  });

  test("never stores a key that is made from a secret", async () => {
    const database = await store.create();
    const job = defineJob<{ apiKey: string }>({ name: "sync", debounce: { key: (input) => input.apiKey, wait: "1h" } });
    const warden = openWarden(database, { jobs: [job] });
    const input = { apiKey: "a-secret-of-acme" };
    expect(await warden.enqueueMany(job, [input, input])).toMatchObject([{ created: true }, { created: false }]);
    expect(await database.query("select key from jobwarden.jobs")).toEqual([
      { key: expect.stringMatching(/^secret-\w{16}$/) },
    ]);
  });

  test("leaves the jobs from before it had debounce, and refuses a producer that lacks its key function", async () => {
    const database = await store.create();
    const stub = defineJob({ name: "index" });
    const before = openWarden(database, { jobs: [stub] });
    const plain = await before.enqueue(stub, { doc: 1, edit: 1 }, { delay: "1h" });
    const keyed = await before.enqueue(stub, { doc: 1, edit: 2 }, { delay: "1h", key: "1" });
    const warden = openWarden(database, { jobs: [debounced()] });
    await warden.workOnce();

    expect(await warden.enqueue("index", { doc: 1, edit: 3 })).toEqual({ id: keyed.id, created: false });
    expect(await warden.getJob(plain.id)).toMatchObject({ state: "queued", input: { edit: 1 } });
    await expect(openWarden(database).enqueue(stub, {})).rejects.toThrow('define "index" with debounce');
    await expect(openWarden(database).enqueue("index", {})).rejects.toThrow("needs its definition");
  });
});

describeSqlite("a debounced job", (store) => {
  test("is replaced in the caller's transaction", async () => {
    const [database, index] = [await store.create(), debounced()];
    const warden = openWarden(database, { jobs: [index] });
    const { id } = await warden.enqueue(index, { doc: 1, edit: 1 });
    const tx = new Sqlite(database.url.replace("sqlite:", ""));
    onTestFinished(() => void tx.close());
    tx.transaction(() => warden.enqueueSync(index, { doc: 1, edit: 2 }, { tx })).immediate();
    expect(await warden.jobs.list()).toMatchObject([{ id, input: { edit: 2 } }]);
  });
});

describePostgres("a debounced job", (store) => {
  test("is replaced in the caller's transaction, and waits for the run when its successor is just being ended", async () => {
    const [database, index] = [await store.create(), debounced()];
    const warden = openWarden(database, { jobs: [index], alerts: {} });
    const first = await warden.enqueue(index, { doc: 1, edit: 1 });
    await database.query("update jobwarden.jobs set started_at = created_at");
    const successor = await warden.enqueue(index, { doc: 1, edit: 2 });
    const [tx, ender] = [new pg.Client(database.url), new pg.Client(database.url)];
    onTestFinished(async () => void (await Promise.all([tx.end(), ender.end()])));
    await Promise.all([tx.connect(), ender.connect()]);

    await ender.query(`begin; delete from jobwarden.jobs where id = ${successor.id}`);
    await tx.query("begin");
    const enqueued = warden.enqueueMany(
      index,
      [
        { doc: 1, edit: 3 },
        { doc: 1, edit: 4 },
      ],
      { tx },
    );
    const waiting = "select 1 from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'";
    await until(async () => (await database.query(waiting)).length > 0);
    await ender.query("commit");
    const [{ id }] = await enqueued;
    await tx.query("commit");

    expect(await warden.getJob(id)).toMatchObject({ input: { edit: 4 } });
    expect((await warden.why(id)).findings[0]?.facts[0]).toContain(`waits for job ${first.id},`);
  });
});

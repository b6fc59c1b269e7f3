import { existsSync, mkdirSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { defineJob, type Enqueued, EnqueueUnknownError, type QueueOptions } from "../../../src/index.js";
import { describePostgres, describeSqlite, describeStores, type TestStore } from "../../support/databases.js";
import { tempDir } from "../../support/processes.js";
import { startProxy } from "../../support/proxy.js";
import { gate, until } from "../../support/wait.js";
import { hurried } from "../recover/clock.js";
import { openWarden, outcomesOf } from "../wardens.js";

/** Enough for three pages. */
const MANY = 5_000;

interface Row {
  n: number;
  password?: string;
}

const note = defineJob({ name: "note", queue: "notes", run: (_: Row) => {} });

async function* rows(count = MANY, atEnd = async () => {}): AsyncGenerator<Row> {
  for (let n = 0; n < count; n++) yield { n };
  await atEnd();
}

async function setUp(store: TestStore, notes: QueueOptions = {}) {
  const database = await store.create();
  const warden = openWarden(database, { jobs: [note], queues: { notes } });
  await warden.migrate();
  const answers: Enqueued[] = [];
  return {
    database,
    warden,
    answers,
    onStored: (some: Enqueued[]) => void answers.push(...some),
    count: async (from = "jobwarden.jobs") => Number((await database.query(`select count(*) as n from ${from}`))[0]?.n),
  };
}

describeStores("enqueueStream", (store) => {
  test.each([0, 3, MANY])("stores %i inputs with their options, and answers in their order", async (size) => {
    const { database, warden, answers, onStored, count } = await setUp(store);

    const result = await warden.enqueueStream(note, rows(size), { priority: 4, refs: { file: "a" }, onStored });

    const stored = await database.query("select id, input from jobwarden.jobs where priority = 4 order by id");
    expect(result).toEqual({ created: size, duplicates: 0 });
    expect(stored.map(({ input }) => JSON.parse(String(input)).n)).toEqual([...Array(size).keys()]);
    expect(answers).toEqual(stored.map(({ id }) => ({ id: String(id), created: true })));
    expect(await count("jobwarden.refs")).toBe(size);
  });

  test("stores nothing when the source fails or its last input is refused", async () => {
    const { warden, count } = await setUp(store);
    const broken = new Error("The export broke off.");
    const inputs = Array.from({ length: MANY }, (_, n) => ({ n: n === MANY - 1 ? Number.NaN : n }));

    await expect(
      warden.enqueueStream(
        note,
        rows(MANY, () => Promise.reject(broken)),
      ),
    ).rejects.toBe(broken);
    await expect(warden.enqueueStream(note, inputs)).rejects.toMatchObject({
      name: "InvalidInputError",
      index: MANY - 1,
    });
    expect(await count()).toBe(0);
  });

  test("holds no key, queue or write lock while the source is read", async () => {
    const { database, warden } = await setUp(store, { maxDepth: MANY });
    const other = openWarden(database, { jobs: [note], queues: { notes: { maxDepth: MANY } } });
    const source = rows(MANY, async () => void (await other.enqueue(note, { n: 0 }, { key: "0" })));

    expect(await warden.enqueueStream(note, source, { key: ({ n }) => `${n}` })).toEqual({
      created: MANY - 1,
      duplicates: 1,
    });
  });

  test.each([
    ["keep", 0],
    ["replace", 3_000],
  ] as const)("a key that comes again pages later is a duplicate, with %s", async (onDuplicate, n) => {
    const { warden, answers, onStored } = await setUp(store, { maxDepth: 3_000 });

    const result = await warden.enqueueStream(note, rows(), {
      key: (row) => `${row.n % 3_000}`,
      onDuplicate,
      onStored,
    });

    expect(result).toEqual({ created: 3_000, duplicates: 2_000 });
    expect(answers[3_000]).toEqual({ id: answers[0]?.id, created: false });
    expect((await warden.getJob(String(answers[0]?.id)))?.input).toEqual({ n });
  });

  test.each([undefined, (row: Row) => `${row.n}`])("a depth cap refuses the whole, with key %s", async (key) => {
    const { warden, count } = await setUp(store, { maxDepth: 3_000 });

    await expect(warden.enqueueStream(note, rows(), { key })).rejects.toMatchObject({
      name: "QueueFullError",
      message: expect.stringContaining("5,000 jobs at once never fit"),
    });
    expect(await count()).toBe(0);
  });

  test("an enqueue rate takes it as one call, and later calls repay it", async () => {
    const { warden } = await setUp(store, { enqueueRate: { limit: 10, per: "1h" } });

    expect((await warden.enqueueStream(note, rows())).created).toBe(MANY);
    await expect(warden.enqueue(note, { n: 0 })).rejects.toMatchObject({ limit: "enqueueRate" });
  });

  test("a queue that drops its oldest keeps the newest", async () => {
    const { database, warden, count } = await setUp(store, { maxDepth: 3_000, whenFull: "drop-oldest" });

    await warden.enqueueStream(note, rows());

    expect([await count(), await count("jobwarden.finished")]).toEqual([3_000, 2_000]);
    expect(await database.query("select input from jobwarden.jobs order by id limit 1")).toEqual([
      { input: '{"n":2000}' },
    ]);
  });

  test("a queue that delays puts off exactly the jobs over its cap", async () => {
    const { warden, count } = await setUp(store, { maxDepth: 3_000, whenFull: "delay", delayBy: "1h" });

    await warden.enqueueStream(note, rows());

    expect(await count("jobwarden.jobs where run_at > created_at + 60000")).toBe(2_000);
  });
});

describeSqlite("enqueueStream", (store) => {
  function useTempFolder(folder: string) {
    vi.stubEnv("TMPDIR", folder);
    onTestFinished(() => void vi.unstubAllEnvs());
  }

  test.skipIf(!existsSync("/proc/self/fd"))(
    "its temporary file has no name or readable input, and is closed",
    async () => {
      const { warden } = await setUp(store);
      const folder = join(tempDir(), "spool");
      mkdirSync(folder);
      useTempFolder(folder);
      const openFiles = () =>
        readdirSync("/proc/self/fd")
          .map((fd) => `/proc/self/fd/${fd}`)
          .filter((link) => existsSync(link) && readlinkSync(link).startsWith(folder));
      function* source() {
        for (let n = 0; n < MANY; n++) yield { n, password: "correct-horse" };
        expect(readdirSync(folder)).toEqual([]);
        expect(openFiles().map((link) => readFileSync(link).includes("correct-horse"))).toEqual([false]);
      }

      await warden.enqueueStream(note, source(), { onStored() {} });

      expect(openFiles()).toEqual([]);
    },
  );

  test("a write lock that outlasts a lease costs a worker neither its id nor its outcome", async () => {
    const database = await store.create();
    const locked = gate();
    const slow = defineJob({ name: "slow", run: () => locked.promise });
    const warden = openWarden(database, { jobs: [slow], workerTimeout: "1s" });
    const worker = await warden.startWorker();
    const workerId = worker.id;
    const { id } = await warden.enqueue(slow);
    await warden.reached(id, "running");

    await database.query("begin immediate");
    locked.open();
    await until(() => warden.logs.some(({ message }) => message.includes("renew the lease")));
    await database.query("commit");

    expect(outcomesOf(await warden.reached(id, "succeeded"))).toEqual(["succeeded"]);
    expect(worker.id).toBe(workerId);
  });

  test("only a long source needs the temporary folder", async () => {
    const { warden, count } = await setUp(store);
    useTempFolder(join(tempDir(), "missing"));

    await warden.enqueueStream(note, rows(3), { onStored() {} });
    await expect(warden.enqueueStream(note, rows())).rejects.toThrow(/temporary file in .*missing.*TMPDIR/);
    expect(await count()).toBe(3);
  });

  test("a failure of onStored says that the jobs exist", async () => {
    const { warden, count } = await setUp(store);
    const onStored = () => Promise.reject(new Error("Disk full."));

    await expect(warden.enqueueStream(note, rows(), { onStored })).rejects.toThrow(/Every job is enqueued.*Disk full/);
    expect(await count()).toBe(MANY);
  });

  test.each([
    ["abc", {}, /takes an iterable/],
    [[], { tx: {} }, /enqueueMany with tx/],
    [[], { delay: "soon" }, /delay/],
    [[], { onStore() {} }, /onStored/],
  ])("refuses the source %j with %j", async (source, options, message) => {
    const { warden } = await setUp(store);

    await expect(warden.enqueueStream(note, source as Row[], options)).rejects.toThrow(message);
  });
});

describePostgres("enqueueStream", (store) => {
  async function behindProxy() {
    const direct = await setUp(store);
    const proxy = await startProxy(direct.database.url);
    const warden = openWarden(proxy, { jobs: [note] });
    await warden.migrate();
    return { ...direct, proxy, warden };
  }

  test.each([
    ["the commit", /commit\0/, "jobwarden.receipts"],
    ["the statement before the commit", "jobwarden.receipts", undefined],
  ])("stores each job once when the reply to %s is lost", async (_, match, after) => {
    const { database, warden, proxy, answers, onStored } = await behindProxy();
    const lost = proxy.loseReplyTo(match, { after });

    expect(await warden.enqueueStream(note, rows(), { onStored })).toEqual({ created: MANY, duplicates: 0 });

    await lost;
    const stored = await database.query("select id from jobwarden.jobs order by id");
    expect(answers.map(({ id }) => ({ id }))).toEqual(stored);
  });

  test("says that it does not know when the database is gone after the commit", async () => {
    const { warden, proxy, answers, onStored } = await behindProxy();
    const cut = proxy.loseReplyTo(/commit\0/, { after: "jobwarden.receipts" }).then(proxy.cut);

    const ended = warden.enqueueStream(note, rows(), { onStored }).catch((error) => error);
    await cut;

    expect(await hurried(ended)).toBeInstanceOf(EnqueueUnknownError);
    expect(answers).toEqual([]);
  });
});

import { readdirSync, readlinkSync } from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { defineJob } from "../../src/index.js";
import { openWarden } from "../engine/wardens.js";
import { describeStores, type TestDatabase, throughPgBouncer } from "../support/databases.js";
import { gate, until } from "../support/wait.js";

function setNodeEnv(value: string | undefined) {
  vi.stubEnv("NODE_ENV", value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

async function countLive({ query }: TestDatabase): Promise<number> {
  return (await query("select id from jobwarden.workers where state = 'live'")).length;
}

async function countConnections({ url, query }: TestDatabase): Promise<number> {
  if (url.startsWith("postgres")) {
    const ours = "datname = current_database() and application_name like 'jobwarden%'";
    return (await query(`select pid from pg_stat_activity where ${ours}`)).length;
  }
  // Each connection has the log open. The file itself stays open for as long as any connection holds a lock on it.
  const log = `${url.slice("sqlite:".length)}-wal`;
  return readdirSync("/proc/self/fd").filter((descriptor) => {
    try {
      return readlinkSync(`/proc/self/fd/${descriptor}`) === log;
    } catch {
      // That of the listing itself is closed by now.
      return false;
    }
  }).length;
}

describeStores("a development server that reloads a module", (store) => {
  const uncountable = store.kind === "sqlite" ? process.platform !== "linux" : throughPgBouncer;

  test("50 wardens hold the connections of one, and the first is still usable", async ({ skip }) => {
    skip(uncountable, "It counts connections, in /proc or on the server.");
    setNodeEnv("development");
    const database = await store.create();
    const note = defineJob({ name: "note" });
    const first = openWarden(database);
    const underWay = first.enqueue(note, {});

    for (let reload = 0; reload < 50; reload++) await openWarden(database).enqueue(note, {});

    await underWay;
    // Sooner than a pool's idle timeout.
    await until(async () => (await countConnections(database)) === 1, { timeout: 10_000 });
    await first.enqueue(note, {});
    expect(await database.query("select id from jobwarden.jobs")).toHaveLength(52);
  });

  test("only the newest worker stays, and an older one finishes the job that it has", async () => {
    setNodeEnv("development");
    const database = await store.create();
    const [ranBy, finish] = [[] as number[], gate()];
    async function load(version: number) {
      const run = async () => {
        ranBy.push(version);
        await finish.promise;
      };
      const warden = openWarden(database, { jobs: [defineJob({ name: "note", run })] });
      await Promise.all([warden.startWorker(), warden.startWatchdog()]);
      return warden;
    }
    const first = await load(0);
    const early = await first.enqueue("note", {});
    await until(() => ranBy.length > 0);

    for (let version = 1; version <= 4; version++) await load(version);
    finish.open();

    await until(async () => (await countLive(database)) === 2);
    if (!uncountable) await until(async () => (await countConnections(database)) <= 4, { timeout: 10_000 });
    const late = await first.enqueue("note", {});
    for (const { id } of [early, late]) await first.reached(id, "succeeded");
    expect(ranBy).toEqual([0, 4]);
    expect(first.logs.filter(({ message }) => message.includes("taken for a reload"))).toHaveLength(2);
  });

  test.each([
    ["of other jobs", "development", "other"],
    ["outside development", undefined, "note"],
  ])("a worker %s replaces none", async (_, nodeEnv, name) => {
    setNodeEnv(nodeEnv);
    const database = await store.create();
    const first = openWarden(database, { jobs: [defineJob({ name: "note", run() {} })] });
    await Promise.all([first.startWorker(), first.startWorker()]);

    const second = await openWarden(database, { jobs: [defineJob({ name, run() {} })] }).startWorker();
    await second.stop();

    await first.reached((await first.enqueue("note", {})).id, "succeeded");
    expect(await countLive(database)).toBe(2);
  });
});

import { expect, test } from "vitest";
import { defineJob, PermanentError } from "../../src/index.js";
import { openWarden } from "../engine/wardens.js";
import { describeStores } from "../support/databases.js";
import { startHttp } from "../support/servers.js";
import { gate, until } from "../support/wait.js";

const note = defineJob({ name: "note", owner: "Growth", run() {} });
const refused = defineJob({ name: "refused", owner: "Growth", run: () => Promise.reject(new PermanentError("no")) });

/** With the default `groupWait` and `checkEvery`, and all that `doctor --strict` asks for. */
async function openHost(database, config = {}, send = undefined) {
  const [told, deadMan] = [[], await startHttp()];
  const channels = { test: { send: send ?? (async ({ type, data }) => void told.push(`${type} ${data.rule}`)) } };
  const warden = openWarden(database, {
    jobs: [note, refused],
    checkEvery: undefined,
    globalConcurrency: 5,
    deadManUrl: deadMan.url,
    alerts: { channels },
    ...config,
  });
  const complaints = async () => {
    const { findings } = await warden.doctor({ strict: true });
    const failing = findings.filter(({ severity, check }) => severity !== "advice" && check !== "connections");
    return { doctor: failing.map(({ problem }) => problem), status: (await warden.status()).problems };
  };
  return { ...warden, told, pings: deadMan.requests, complaints };
}

/** As if the last run had been an hour ago. */
async function stopCron(database) {
  await database.query("update jobwarden.workers set renewed_at = renewed_at - 3600000");
  await database.query("update jobwarden.task_locks set taken_at = taken_at - 3600000");
}

function heldJob() {
  const [started, release] = [[], gate()];
  const job = defineJob({
    name: "held",
    owner: "Growth",
    async run() {
      started.push(true);
      await release.promise;
    },
  });
  return { job, started, release };
}

const sound = { doctor: [], status: [] };
const unsound = (words: string) => ({
  doctor: [expect.stringContaining(words)],
  status: expect.arrayContaining([expect.stringContaining(words)]),
});

describeStores("runSoon", (store) => {
  test("concurrent calls share one run, which takes later jobs too, tells of a failure and signs off", async () => {
    const database = await store.create();
    const { job, started, release } = heldJob();
    const host = await openHost(database, { jobs: [job, note, refused] });
    await host.enqueue(job);
    const calls = Array.from({ length: 20 }, () => host.runSoon());
    await until(() => started.length === 1);
    const { id } = await host.enqueue(refused);
    calls.push(host.runSoon());
    await host.reached(id, "dead");
    release.open();

    for (const summary of await Promise.all(calls)) {
      expect(summary).toMatchObject({ ended: "done", succeeded: 1, dead: 1, alertsSent: 1, problems: [] });
    }
    expect(host.told).toEqual(["incident.opened dead-letters"]);
    expect(await database.query("select state from jobwarden.workers")).toEqual([{ state: "stopped" }]);
  });

  test("a job starts while a channel holds up the last run, and before this run's own alerts", async () => {
    const [sending, answer] = [gate(), gate()];
    const host = await openHost(await store.create(), {}, () => {
      sending.open();
      return answer.promise;
    });
    await host.enqueue(refused);
    const first = host.runSoon();
    await sending.promise;

    const { id } = await host.enqueue(note);
    const second = host.runSoon();
    await host.reached(id, "succeeded");
    answer.open();
    expect(await Promise.all([first, second])).toMatchObject([{ dead: 1 }, { succeeded: 1 }]);
  });

  test("no job is missed, wherever in a run its call comes", async () => {
    const host = await openHost(await store.create());
    for (let turns = 0; turns < 6; turns++) {
      const earlier = host.runSoon();
      for (let turn = 0; turn < turns * 6; turn++) await host.getJob("1");
      const { id } = await host.enqueue(note);
      await host.runSoon();
      expect((await host.getJob(id)).state).toBe("succeeded");
      await earlier;
    }
  });

  test("a call that joined a run gets a new one if the time is up before its job", async () => {
    const { job, started, release } = heldJob();
    const host = await openHost(await store.create(), { jobs: [job, note] });
    const options = { timeLimit: "5s", concurrency: 1 };
    await host.enqueue(job);
    const first = host.runSoon(options);
    await until(() => started.length === 1);
    const { id } = await host.enqueue(note);
    const second = host.runSoon(options);
    await host.reached(id, "succeeded");
    release.open();
    expect((await first).ended).toBe("time-limit");
    await second;
  });

  test("a run that cannot start is logged and does not reject, unlike a wrong option", async () => {
    const database = await store.create();
    await (await openHost(database, { environment: "live" })).workOnce();
    const host = await openHost(database, { environment: "staging" });
    const problem = expect.stringContaining("runSoon could not start");
    expect(await host.runSoon()).toMatchObject({ ended: "fault", problems: [problem] });
    expect(host.logs).toContainEqual({ level: "error", message: problem });
    await expect(host.runSoon({ timelimit: "5s" } as never)).rejects.toThrow('Did you mean "timeLimit"');
  });
});

describeStores("a set-up of single runs", (store) => {
  test("is sound only while its cron runs, whatever runSoon does", async () => {
    const database = await store.create();
    const { job, started, release } = heldJob();
    const host = await openHost(database, { jobs: [job] });
    await host.enqueue(job);
    const running = host.runSoon();
    await until(() => started.length === 1);
    expect(await host.complaints()).toEqual(unsound("Only runSoon has run"));
    release.open();
    await running;
    expect(host.logs).toContainEqual({ level: "warn", message: expect.stringContaining("Call workOnce from a cron") });

    await host.workOnce();
    await host.runSoon();
    expect(await host.complaints()).toEqual(sound);

    await stopCron(database);
    await host.runSoon();
    expect(await host.complaints()).toEqual(unsound("since the single run at"));
    expect(host.pings).toHaveLength(1);
  });

  test("may have only monitors", async () => {
    const database = await store.create();
    const host = await openHost(database, { jobs: [], monitors: { backup: { every: "1d" } } });
    expect(await host.workOnce()).toMatchObject({ ended: "done", problems: [] });
    await database.query("update jobwarden.task_locks set taken_at = taken_at - 300000");
    expect(await host.complaints()).toEqual(sound);
    await stopCron(database);
    expect(await host.complaints()).toEqual(unsound("since the single run at"));

    await host.monitors.ping("backup", { kind: "fail" });
    await host.workOnce();
    expect(host.told).toEqual(["incident.opened monitor-down"]);
    await expect(host.workOnce({ queues: ["mail"] })).rejects.toThrow("no job to run");
  });

  test.each(["auth", "hang", "crash", "missed"] as const)("passes the %s drill", async (kind) => {
    const host = await openHost(await store.create(), {
      checkEvery: 200,
      alerts: { groupWait: 0, channels: { test: { send: async () => {} } } },
    });
    await host.workOnce();
    // The cron comes only when the drill says that it is waiting for it.
    const news = [];
    let result;
    const drill = host.drill(kind, { timeout: "25s", onStage: (stage) => news.push(stage.message) });
    void drill.then((ended) => (result = ended));
    await until(() => news.includes("Waiting for the next single run."));
    await until(async () => (await host.workOnce()) && result);
    expect(result).toMatchObject({ ok: true, failure: null });
  });

  test("fails a drill when the cron has stopped, although runSoon does all the work", async () => {
    const database = await store.create();
    const host = await openHost(database);
    await host.workOnce();
    await stopCron(database);
    const stop = new AbortController();
    const drill = host.drill("auth", { timeout: "2s" }).finally(() => stop.abort());
    await until(async () => (await host.runSoon()).alertsSent > 0 || stop.signal.aborted);
    expect((await drill).failure?.message).toContain("since the single run at");
  });
});

import { readdirSync, readFileSync } from "node:fs";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { resolveConfig } from "../../src/app/config.js";
import { features } from "../../src/app/features.js";
import { startFeatures } from "../../src/app/start-features.js";
import { silentLogger } from "../../src/base/logger.js";
import { sql } from "../../src/db/sql.js";
import { parseTarget } from "../../src/db/target.js";
import { MOVE_INBOX } from "../../src/engine/inbox/move.js";
import { openStore } from "../../src/engine/schema/open.js";
import { defineJob } from "../../src/index.js";
import { Wakes } from "../../src/ops/sleep/wakes.js";
import { openWarden } from "../engine/wardens.js";
import { describeStores } from "../support/databases.js";
import { startHttp } from "../support/servers.js";
import { until } from "../support/wait.js";

/** It uses every feature that has a task. */
const config = {
  jobs: [defineJob({ name: "mail", formerly: ["post"], run() {} })],
  queues: { default: { concurrency: 4, adaptive: true } },
  schedules: { nightly: { job: "mail", cron: "0 3 * * *", timeZone: "UTC" } },
  monitors: { backup: { every: "1d" } },
  workerTimeout: "1s",
};

const memory = openStore(parseTarget("sqlite::memory:"), silentLogger);
const settings = resolveConfig({ ...config, database: "sqlite::memory:" } as never, {});
const { tasks } = await startFeatures(memory, settings, null, { singleRun: false, silentAfterMs: 1_000 });
await memory.close();
const onlyOnPostgres = [MOVE_INBOX, "wake the workers that sleep"];

/** Has the task of this name throw in every process that starts from now on. Returns the way to mend it. */
function breakTask(name: string) {
  let broken = true;
  const breakable = (task) =>
    task.name === name
      ? {
          ...task,
          precondition: sql`true`,
          runOnce: () => (broken ? Promise.reject(new Error("The test broke it.")) : task.runOnce()),
        }
      : task;
  for (const feature of features.filter(({ start }) => start)) {
    const { start } = feature;
    const spy = vi.spyOn(feature, "start").mockImplementation(async (...args) => {
      const started = await start(...args);
      return { ...started, tasks: started.tasks?.map(breakable) };
    });
    onTestFinished(() => spy.mockRestore());
  }
  const { tasks: ofWakes } = Wakes.prototype;
  const spy = vi.spyOn(Wakes.prototype, "tasks").mockImplementation(function (lease) {
    return ofWakes.call(this, lease).map(breakable);
  });
  onTestFinished(() => spy.mockRestore());
  return () => {
    broken = false;
  };
}

const ofTasks = (alerts) => alerts.filter(({ data }) => data.rule === "task-failing");

test("the config of these tests starts every task that the source has", () => {
  const sources = readdirSync("src", { recursive: true }).filter((file) => String(file).endsWith(".ts"));
  const defined = sources.flatMap(
    (file) => readFileSync(`src/${file}`, "utf8").match(/stage: "(feed|observe|alongside)",/g) ?? [],
  );
  expect(defined.length).toBeGreaterThan(5);
  // One definition can make several tasks.
  expect(new Set(tasks.map(({ runOnce }) => String(runOnce))).size + onlyOnPostgres.length).toBe(defined.length);
});

describeStores("a task that keeps failing", (store) => {
  test.each([...tasks.map(({ name }) => name), ...(store.kind === "postgres" ? onlyOnPostgres : [])])(
    "%s: is announced, fails the probe, withholds the ping, and resolves",
    async (name) => {
      const mend = breakTask(name);
      const deadMan = await startHttp();
      const warden = openWarden(await store.create(), {
        ...config,
        deadManUrl: deadMan.url,
        wakeUrl: (await startHttp()).url,
      });
      const worker = await warden.startWorker();
      const { data } = await until(() => ofTasks(warden.alerts)[0]);
      expect(data.summary).toContain(`has not been able to ${name} since`);
      expect(data.topError).toBe("The test broke it.");
      expect([await warden.isWatched(), worker.healthy]).toEqual([false, false]);
      expect((await warden.status()).problems).toEqual([expect.stringContaining(name)]);
      await until(() =>
        warden.logs.some(({ message }) => message === `Withholding the ping to deadManUrl: jobwarden cannot ${name}.`),
      );

      const pings = deadMan.requests.length;
      mend();
      await until(() => ofTasks(warden.alerts)[1]?.type === "incident.resolved" && deadMan.requests.length > pings);
      expect([await warden.isWatched(), worker.healthy]).toEqual([true, true]);
    },
  );

  describe("in single runs", () => {
    const inTurn = tasks.filter(({ stage }) => stage !== "alongside").map(({ name }) => name);

    test.each(inTurn)("%s: is announced once, and resolved by the run in which it works", async (name) => {
      const mend = breakTask(name);
      const warden = openWarden(await store.create(), config);
      for (let runs = 0; runs < 2; runs++) {
        expect((await warden.workOnce()).problems).toEqual([`Could not ${name}. The test broke it.`]);
        expect(warden.alerts.map(({ type, data }) => `${data.rule} ${type}`)).toEqual(["task-failing incident.opened"]);
      }
      mend();
      expect((await warden.workOnce()).problems).toEqual([]);
      expect(warden.alerts.map(({ type }) => type)).toEqual(["incident.opened", "incident.resolved"]);
    });
  });
});

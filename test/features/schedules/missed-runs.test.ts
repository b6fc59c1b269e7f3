import { expect, test } from "vitest";
import { PermanentError } from "../../../src/index.js";
import { aborted } from "../../engine/wardens.js";
import { describeStores } from "../../support/databases.js";
import { gate, until } from "../../support/wait.js";
import { ERA, openScene, promptNews, publishOnce, pulse, setBack } from "./scene.js";

describeStores("missed runs", (store) => {
  test("a schedule that has never run is reported by a lone watchdog, and resolves with its first success", async () => {
    const scene = openScene(await store.create(), { pulse }, promptNews);
    await scene.startWatchdog();

    const alert = await scene.told("no worker took the job");
    expect(alert).toMatchObject({
      rule: "missed-run",
      subject: "pulse",
      owner: "Support",
      refs: [{ account: "acme" }],
    });
    expect(alert.summary).toContain("It has never succeeded.");
    await scene.startWorker();
    expect(await scene.alert("resolved")).toMatchObject({
      id: alert.id,
      summary: "pulse: resolved. A run has succeeded.",
    });
  });

  test("a paused queue is named as the cause, and pausing the schedule ends the incident", async () => {
    const scene = openScene(await store.create(), { pulse }, promptNews);
    await scene.pause({ all: true });
    await scene.startWorker();

    await scene.told("its queue or job type was paused");
    await scene.schedules.pause("pulse");
    expect((await scene.alert("resolved")).summary).toContain("The schedule was paused.");
  });

  test("a previous run that is still going is named as the cause, and why shows that job", async () => {
    const release = gate();
    const scene = openScene(await store.create(), { pulse }, { run: () => release.promise, ...promptNews });
    await scene.startWorker();
    await scene.told("the previous run was still going");

    const [running] = await scene.jobs.list({ state: "running" });
    expect(await scene.why("pulse")).toMatchObject({
      kind: "schedule",
      findings: [{ jobId: null }, { jobId: running.id }],
    });
    release.open();
    await scene.alert("resolved");
  });

  test("a previous run that waits for a worker is not blamed for the misses", async () => {
    const scene = openScene(await store.create(), { pulse }, { run: (_, ctx) => ctx.snooze("1h") });
    await scene.startWatchdog();
    const worker = await scene.startWorker();
    await until(() => scene.ran.length > 0);
    await worker.stop();

    await scene.shown("pulse", ({ ticks }) => ticks.some((tick) => tick.missed === "no-worker" && tick.jobId === null));
  });

  test.each([
    ["unfinished", (_, ctx) => aborted(ctx.signal)],
    ["failed", () => Promise.reject(new PermanentError("no"))],
  ])("a run that is %s after finishWithin is missed", async (cause, run) => {
    const scene = openScene(
      await store.create(),
      { pulse: { every: "1s", finishWithin: "1s", overlap: "allow" } },
      { run },
    );
    await scene.startWorker({ concurrency: 100 });

    await scene.shown("pulse", ({ ticks }) => ticks.some((tick) => tick.missed === cause));
    expect((await scene.alert("opened")).subject).toBe("pulse");
  });

  test("a miss is told even if the catch-up succeeds before the group wait is over", async () => {
    const database = await store.create();
    const told = [];
    const alerts = { groupWait: "1s", channels: { test: { send: async (alert) => void told.push(alert.type) } } };
    const scene = openScene(database, { nightly: { every: ERA } }, { alerts });
    await publishOnce(scene);
    await setBack(database, 2);
    await scene.startWorker();

    await until(() => told.length === 2);
    expect(told).toEqual(["incident.opened", "incident.resolved"]);
  });

  test("hundreds of schedules of one job that miss together make one incident, which lasts until all have run", async () => {
    const database = await store.create();
    const scene = openScene(database);
    await Promise.all(
      Array.from({ length: 250 }, (_, index) =>
        scene.set(`tenant-${index}`, { every: ERA, input: { account: `a${index}` } }),
      ),
    );
    await setBack(database, 1);
    await scene.startWatchdog();
    await until(async () => (await scene.incidents.list())[0]?.count === 250);

    const [incident, ...others] = await scene.incidents.list();
    expect(others).toEqual([]);
    expect(incident).toMatchObject({
      subject: "schedules of report",
      summary: expect.stringContaining("250 schedules"),
    });
    expect((await scene.alert("opened")).refs).toHaveLength(20);
    await scene.startWorker({ concurrency: 50 });
    await scene.alert("resolved");
    expect(scene.ran).toHaveLength(250);
    expect(scene.alerts).toHaveLength(2);
  });
});

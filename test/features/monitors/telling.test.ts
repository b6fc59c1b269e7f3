import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { gapDuring, gapsBetween } from "../../../src/features/monitors/gaps.js";
import { describeStores } from "../../support/databases.js";
import { until } from "../../support/wait.js";
import { openMonitors, PING_KEY, UUID } from "./scene.js";

test("only a gap in the checks that touches the wait for a run is held against it", () => {
  const spans = [
    { since: 0, checkedAt: 100, lapsesAt: 130 },
    { since: 200, checkedAt: 300, lapsesAt: 330 },
  ];
  expect(gapDuring(gapsBetween(spans, 320), 190, 250)).toEqual({ since: 100, until: 200 });
  expect(gapDuring(gapsBetween(spans, 320), 210, 310)).toBeUndefined();
  expect(gapDuring(gapsBetween(spans, 400), 210, 310)).toEqual({ since: 300, until: null });
});

describeStores("what is told of a monitor", (store) => {
  test("no ping URL in a body reaches an alert", async () => {
    const warden = openMonitors(await store.create(), { backup: { every: "1d" } });
    const body = [
      `curl http://127.0.0.1/ping/${UUID}/start http://127.0.0.1/ping/${PING_KEY}/crm`,
      `hc-ping.com/${UUID} hc-ping.com/${PING_KEY}/crm healthchecks.io/checks/${UUID}/details`,
      `"\\/ping\\/${UUID.toUpperCase()}" ${UUID}@hc-ping.com`,
    ].join("\n");
    await warden.monitors.ping("backup", { kind: "fail", body, step: `/ping/${UUID}` });
    await warden.startWatchdog();

    const alert = await warden.alerted("opened");
    expect(alert.lastError).toContain("/ping/[redacted]/crm");
    expect(JSON.stringify([alert, await warden.monitors.get("backup")])).not.toMatch(/5bf66975|quince/i);
  });

  test("a monitor is up only if it has succeeded, and since its last failure", async () => {
    const warden = openMonitors(await store.create(), { backup: { every: "1d" } });
    await warden.monitors.ping("backup", { kind: "start" });
    expect(await warden.stateOf("backup")).toBe("new");
    await warden.monitors.ping("backup", { kind: "fail" });
    await warden.monitors.pause("backup");
    expect((await warden.monitors.resume("backup")).state).toBe("unknown");
    await warden.monitors.ping("backup");
    expect(await warden.stateOf("backup")).toBe("up");
  });

  test("the success of another run says that the hung one never ended, until it does", async () => {
    const warden = openMonitors(await store.create(), { backup: { every: "1d", finishWithin: "1s" } });
    const rid = randomUUID();
    await warden.monitors.ping("backup", { kind: "start", rid });
    await warden.startWatchdog();
    await warden.alerted("opened");

    await warden.monitors.ping("backup", { rid: randomUUID() });
    expect((await warden.alerted("resolved")).summary).toMatch(/The run that started at .* never ended/);
    expect((await warden.why("backup")).findings[0].facts[0]).toContain("never ended");
    await warden.monitors.ping("backup");
    expect((await warden.monitors.get("backup")).unended).toMatchObject([{ rid }]);

    await warden.monitors.ping("backup", { rid });
    expect((await warden.monitors.get("backup")).unended).toEqual([]);
  });

  test("an on-time success after a dead run moves the next due time on", async () => {
    const warden = openMonitors(await store.create(), {
      backup: { cron: "* * * * * *", grace: "1h", finishWithin: "1s" },
    });
    await warden.monitors.ping("backup", { kind: "start" });
    await until(async () => (await warden.stateOf("backup")) === "down");
    await until(async () => Date.now() > Date.parse((await warden.monitors.get("backup")).nextDueAt) + 1_000);

    await warden.monitors.ping("backup");
    const { nextDueAt, lastSuccessAt } = await warden.monitors.get("backup");
    expect(Date.parse(nextDueAt)).toBeGreaterThan(Date.parse(lastSuccessAt));
  });

  test("a deadline that passed while nothing made checks is not blamed on the work alone", async () => {
    const database = await store.create();
    const warden = openMonitors(database, { backup: { every: "1d" } }, { workerTimeout: "1s" });
    const watchdog = await warden.startWatchdog();
    await until(async () => (await database.query("select * from jobwarden.monitor_checks")).length > 0);
    await watchdog.stop();
    await warden.monitors.set("crm", { every: "1s", grace: "1s" });
    await until(async () => (await warden.stateOf("crm")) === "down");

    await warden.startWatchdog();
    expect((await warden.alerted("opened", "crm")).summary).toMatch(/no watchdog made a check .* cannot be received/);
  });
});

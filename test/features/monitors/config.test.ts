import { expect, test } from "vitest";
import { defineJob } from "../../../src/index.js";
import { describeStores } from "../../support/databases.js";
import { until } from "../../support/wait.js";
import { openMonitors, UUID } from "./scene.js";

const daily = { every: "1d" };
const jobsNamed = (name: string) => ({ jobs: [defineJob({ name, run() {} })] });

describeStores("monitors in a config", (store) => {
  async function deploy(database, monitors, config = jobsNamed("mail")) {
    const warden = openMonitors(database, monitors, config);
    return { ...warden, ...(await warden.startWatchdog()) };
  }

  test("one that leaves the config is retired once no live process has it, and a rollback brings back its uuid", async () => {
    const database = await store.create();
    const old = await deploy(database, { backup: daily, export: daily });
    const { uuid } = await old.monitors.get("export", { uuid: true });
    const next = await deploy(database, { backup: daily });
    await expect(next.monitors.remove("export")).rejects.toThrow("in the config of a running process");

    await old.stop();
    await until(async () => (await next.names()).join() === "backup");
    expect((await next.audit())[0]).toMatchObject({ action: "retire", subject: "monitor export", by: "config" });
    expect(await next.monitors.ping({ uuid })).toEqual({ outcome: "not-found" });

    await deploy(database, { backup: daily, export: daily });
    expect(await next.monitors.ping({ uuid })).toEqual({ outcome: "accepted" });
  });

  test("neither another service nor an older process retires a monitor whose own process is down", async () => {
    const database = await store.create();
    const older = await deploy(database, { marker: { every: "1h" } });
    await older.monitors.ping("marker", { kind: "fail" });
    await older.alerted("opened");
    await (await deploy(database, { marker: daily, backup: daily })).stop();
    const other = await deploy(database, { invoices: daily }, jobsNamed("bill"));

    // The older process's own definition wins again in the same round that could have retired the other.
    await until(async () => (await other.monitors.get("marker")).cadence.everyMs === 3_600_000);
    await other.stop();
    expect(await other.names()).toEqual(["backup", "invoices", "marker"]);
  });

  test("a new start keeps a pause, and a renamed monitor takes its uuid along", async () => {
    const database = await store.create();
    const old = await deploy(database, { backup: daily, dump: { ...daily, uuid: UUID } });
    await old.monitors.pause("backup");
    const next = await deploy(database, { backup: { every: "2d" }, "db-dump": { ...daily, uuid: UUID } });

    await next.monitors.ping({ uuid: UUID });

    expect(await next.monitors.list()).toMatchObject([
      { name: "backup", state: "paused" },
      { name: "db-dump", state: "up" },
      { name: "dump", state: "new" },
    ]);
    await expect(next.monitors.set("dump", daily)).rejects.toThrow("comes from a config");
    await expect(next.monitors.set("other", { ...daily, uuid: UUID })).rejects.toThrow('"db-dump" has that uuid');
  });
});

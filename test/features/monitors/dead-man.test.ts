import { expect, test } from "vitest";
import { createWarden } from "../../../src/index.js";
import { describeStores } from "../../support/databases.js";
import { startHttp } from "../../support/servers.js";
import { until } from "../../support/wait.js";
import { openMonitors } from "./scene.js";

const monitors = { backup: { every: "1d" } };

async function watched(database, config = {}, status = () => 200) {
  const { url, requests } = await startHttp(() => ({ status: status() }));
  const warden = openMonitors(database, monitors, { deadManUrl: `${url}/plum-7731`, checkEvery: 20, ...config });
  const logged = (text: string) => warden.logs.filter(({ message }) => message.includes(text));
  return { ...warden, requests, logged };
}

describeStores("deadManUrl", (store) => {
  test("it is pinged after good checks, and its failure is logged once and without the URL", async () => {
    let status = 500;
    const warden = await watched(await store.create(), {}, () => status);
    await warden.startWatchdog();
    await until(() => warden.requests.length >= 3);
    status = 200;
    await until(() => warden.logged("Pinged deadManUrl again").length > 0);

    expect(warden.requests[0]).toMatchObject({ method: "GET", path: "/plum-7731" });
    expect(warden.logged("HTTP 500")).toHaveLength(1);
    expect(JSON.stringify(warden.logs)).not.toMatch(/plum-7731|127\.0\.0\.1/);
  });

  test.each([
    ["view", "running", "Could not check on workers"],
    ["table", "outbox", "Could not check the alert rules"],
  ])("it is not pinged while the check that reads the %s %s fails", async (kind, name, complaint) => {
    const database = await store.create();
    const warden = await watched(database);
    await warden.migrate();
    await database.query(`drop ${kind} jobwarden.${name}`);
    await warden.startWatchdog();
    await until(() => warden.logged(complaint).length > 0);
    const other = await watched(await store.create());
    await other.startWatchdog();
    await until(() => other.requests.length >= 2);

    expect(warden.requests).toEqual([]);
  });

  test("it is withheld while an alert has reached no channel for ten minutes, but not if one of two has it", async () => {
    const database = await store.create();
    let mended = false;
    const refuse = () => Promise.reject(new Error("refused"));
    const channels = { dead: { send: refuse }, flaky: { send: async () => (mended ? undefined : refuse()) } };
    const warden = await watched(database, { alerts: { groupWait: 0, channels } });
    await warden.startWatchdog();
    await warden.monitors.ping("backup", { kind: "fail" });
    await until(() => warden.logged("Could not send an alert").length > 0);

    await database.query("update jobwarden.outbox set created_at = created_at - 600000");
    await until(() => warden.logged("Withholding").length > 0);
    const before = warden.requests.length;
    mended = true;

    await until(() => warden.requests.length > before);
    expect(warden.logged("Withholding")).toHaveLength(1);
  });
});

test("a deadManUrl that is no HTTP URL is refused without being shown", () => {
  expect(() => createWarden({ deadManUrl: "plum-7731" })).toThrow(/^deadManUrl is not an HTTP URL(?!.*plum)/);
});

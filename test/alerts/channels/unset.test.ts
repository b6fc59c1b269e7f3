import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { defineJob, discord, email, pagerDuty, slack, webhook } from "../../../src/index.js";
import { createTestWarden } from "../../../src/testing/index.js";
import { openWarden } from "../../engine/wardens.js";
import { describeStores } from "../../support/databases.js";
import { until } from "../../support/wait.js";

const url = "http://127.0.0.1:1/";
const mail = (options: object) => email({ from: "a@example.test", to: "b@example.test", ...options });
const login = (auth: object) => mail({ smtp: { host: "127.0.0.1", auth: { user: "ada", ...auth } } });
const job = defineJob({ name: "note", run() {} });

test.each([
  ["slack: url", () => slack({ url: undefined })],
  ["discord: url", () => discord({ url: "" })],
  ["webhook: url", () => webhook({ url: undefined })],
  ["webhook: secret", () => webhook({ url, secret: "" })],
  ['the header "x-key"', () => webhook({ url, headers: { "x-key": process.env.ABSENT as string } })],
  ["routingKey", () => pagerDuty({ url, routingKey: undefined })],
  ["pagerDuty: url", () => pagerDuty({ url: "", routingKey: "k".repeat(32) })],
  ["the server", () => mail({ url: undefined })],
  ["smtp.host", () => mail({ smtp: { host: undefined, port: Number.NaN } })],
  ["auth.pass", () => login({ pass: undefined })],
  ["refreshToken", () => login({ type: "OAuth2", accessUrl: url, clientId: "1", refreshToken: undefined })],
  ["email: from", () => mail({ url: "smtp://127.0.0.1:1", from: undefined })],
  ["email: to", () => mail({ url: "smtp://127.0.0.1:1", to: undefined })],
])("without %s a channel is made, and no worker, watchdog or single run starts", async (what, make) => {
  const warden = openWarden("postgres://127.0.0.1:1/none", { jobs: [job], alerts: { channels: { team: make() } } });
  const refusal = { code: "not-set", message: expect.stringMatching(`"team" cannot send.*${what} is missing`) };

  await expect(warden.startWorker()).rejects.toMatchObject(refusal);
  await expect(warden.startWatchdog()).rejects.toMatchObject(refusal);
  await expect(warden.workOnce()).rejects.toMatchObject(refusal);
});

describeStores("a channel without its URL", (store) => {
  test("lets an application enqueue, is logged once, and is an error to the doctor", async () => {
    const database = await store.create();
    const config = {
      jobs: [job],
      alerts: { channels: { [`team-${randomUUID()}`]: slack({ url: undefined }) } },
    };
    const wardens = [openWarden(database, config), openWarden(database, config)];

    for (const warden of [...wardens, ...wardens]) await warden.enqueue(job, {});

    expect(wardens.flatMap(({ logs }) => logs).filter(({ message }) => /cannot send/.test(message))).toHaveLength(1);
    expect(JSON.stringify(await wardens[0].doctor())).toMatch(/"error"[^}]*cannot send/);
  });

  test("leaves its alerts to a process that has the URL", async () => {
    const database = await store.create();
    const alerts = {
      groupWait: 0,
      rules: { "no-worker": { after: "1s" } },
      channels: { test: slack({ url: undefined }) },
    };
    const web = openWarden(database, { jobs: [job], workerTimeout: "1s", alerts });
    await web.enqueue(job, {});
    await until(async () => (await web.incidents.list()).length > 0);
    await web.close();

    const watching = openWarden(database, { jobs: [job], workerTimeout: "1s" });
    await watching.startWatchdog();

    await until(() => watching.alerts.length > 0);
    expect(web.logs.filter(({ message }) => /url is missing/.test(message) && !/cannot send/.test(message))).toEqual(
      [],
    );
  });
});

test("a test of the application needs no channel's URL", async () => {
  const warden = await createTestWarden({ jobs: [job], alerts: { channels: { team: slack({ url: undefined }) } } });

  await expect(warden.enqueue(job, {})).resolves.toMatchObject({ created: true });
  await warden.close();
});

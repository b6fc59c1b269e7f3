import { expect, onTestFinished, test } from "vitest";
import { createWarden, defineJob, webhook } from "../../../src/index.js";
import { openWarden } from "../../engine/wardens.js";
import { describeStores } from "../../support/databases.js";
import { startHttp } from "../../support/servers.js";

const job = (name, options = {}) => defineJob({ name, run() {}, ...options });
const jobs = () => [
  job("report", { queue: "heavy", timeouts: { soft: "6m", hard: "1.5h" } }),
  job("mail", { secrets: ["login"] }),
];
const outcomes = ({ items }) => Object.fromEntries(items.map(({ subject, outcome }) => [subject, outcome]));

function fromDatabaseAlone(database) {
  const warden = createWarden({ database: database.url, logger: false });
  onTestFinished(() => warden.close());
  return warden;
}

describeStores("export", (store) => {
  async function steered() {
    const warden = openWarden(await store.create(), { jobs: jobs() });
    await warden.limit({ queue: "heavy" }, 1);
    await warden.limit({ all: true }, 9);
    await warden.pause({ job: "mail" });
    await warden.pause({ queue: "heavy" }, { for: "2h" });
    await warden.schedules.set("acme", {
      job: "report",
      cron: "0 1 * * *",
      timeZone: "Europe/Berlin",
      input: { id: 7 },
    });
    await warden.schedules.set("bare", { job: "report", every: "90m" });
    await warden.schedules.pause("acme");
    await warden.monitors.set("backup", { every: "1d", owner: "Ops" });
    await warden.monitors.pause("backup", { for: "3d" });
    return warden;
  }

  test("the config in any order and the database alone give the same text, with no secret", async () => {
    const database = await store.create();
    const server = await startHttp();
    const [uuid, key] = ["5bf66975-d4c7-4bf5-bcc8-b8d8a82ea278", Buffer.alloc(32, 7).toString("base64")];
    const channels = [
      ["team", webhook({ url: `${server.url}/hush-1` })],
      ["oncall", webhook({ url: `${server.url}/hush-2` })],
    ];
    const input = Object.entries({ login: "hush-3", password: "hush-4", to: "all" });
    const config = (order) => ({
      jobs: order(jobs()),
      queues: { heavy: { concurrency: 2, maxDepth: 10, window: { from: "22:00", to: "06:00" } } },
      schedules: { digest: { job: "mail", cron: "0 0 1 1 *", input: Object.fromEntries(order(input)) } },
      monitors: { backup: { every: "1d", uuid } },
      alerts: {
        channels: Object.fromEntries(order(channels)),
        routes: [{ queue: "heavy", escalation: [{ to: "oncall" }, { after: "10m", to: "team" }] }],
      },
      deadManUrl: `${server.url}/hush-5`,
      encryptionKeys: [key],
    });
    const warden = openWarden(
      database,
      config((list) => list),
    );
    const exported = await warden.setup.export();
    const text = JSON.stringify(exported);
    const worker = await warden.startWorker();

    expect(
      JSON.stringify(
        await openWarden(
          database,
          config((list) => list.toReversed()),
        ).setup.export(),
      ),
    ).toBe(text);
    expect(JSON.stringify(await fromDatabaseAlone(database).setup.export())).toBe(text);
    await worker.stop();
    expect(JSON.stringify(await fromDatabaseAlone(database).setup.export())).toBe(text);
    const published = JSON.stringify(await database.query("select body from jobwarden.definitions"));
    for (const secret of ["hush", uuid, key]) expect(text + published).not.toContain(secret);
    expect(exported).toMatchObject({
      jobs: {
        report: {
          timeouts: { soft: "6m", hard: "1h30m" },
          healthy:
            "It starts within 15 min of being due in its queue's window, shows progress at least every 5 min, " +
            "finishes within 6 min and succeeds in at most 6 attempts.",
        },
      },
      schedules: { digest: { input: { login: "[redacted]", to: "all" } } },
      alerts: {
        escalation: [{ to: ["oncall", "team"] }],
        routes: [{ queue: ["heavy"], escalation: [{ to: ["oncall"] }, { after: "10m", to: ["team"] }] }],
        rules: { "failure-rate": { window: "5m" } },
      },
    });
  });

  test("the database alone gives every service's jobs, and none that a deploy has dropped", async () => {
    const database = await store.create();
    const names = async () => Object.keys((await fromDatabaseAlone(database).setup.export()).jobs);
    await expect(names()).rejects.toThrow("no worker has published");
    await openWarden(database, { jobs: [job("bill")] }).startWorker();
    await openWarden(database, { jobs: jobs() }).startWorker();
    const canary = await openWarden(database, { jobs: [job("report")] }).startWorker();
    expect(await names()).toEqual(["bill", "report"]);
    await canary.stop();
    expect(await names()).toEqual(["bill", "mail", "report"]);
  });

  test("check names each setting that differs", async () => {
    const database = await store.create();
    const exported = await openWarden(database, { jobs: jobs() }).setup.export();
    const warden = openWarden(database, { jobs: jobs(), queues: { heavy: { maxWait: "1h" } } });
    await warden.pause("mail");

    expect(await warden.setup.check(exported)).toEqual({
      same: false,
      differences: [
        { path: ["queues", "heavy", "maxWait"], before: "15m", after: "1h" },
        { path: ["runtime", "pauses", "job mail"], after: "until resumed" },
      ],
    });
  });

  test("check sees no difference in how an accent is saved", async () => {
    const warden = openWarden(await store.create(), { jobs: [defineJob({ name: "note", owner: "Zoë", run() {} })] });
    const saved = JSON.stringify(await warden.setup.export()).normalize("NFD");

    expect(saved).toContain("Zoe\u0308");
    expect(await warden.setup.check(JSON.parse(saved))).toEqual({ same: true, differences: [] });
  });

  test("apply restores what was set at run time into an empty database, audited, and only once", async () => {
    const exported = await (await steered()).setup.export();
    const warden = openWarden(await store.create({ bare: true }), { jobs: jobs() });
    const planned = await warden.setup.apply(exported, { dryRun: true });
    expect((await warden.migrate()).from).toBe(0);

    const applied = await warden.setup.apply(exported, { by: "dana" });
    expect(applied).toEqual({ ...planned, dryRun: false, complete: true, configDifferences: [] });
    expect(Object.values(outcomes(applied))).toEqual(Array(9).fill("restored"));
    expect(await warden.setup.check(exported)).toEqual({ same: true, differences: [] });
    expect(Object.values(outcomes(await warden.setup.apply(exported)))).toEqual(Array(9).fill("unchanged"));
    expect(await warden.audit()).toMatchObject(Array(9).fill({ by: "dana", reason: "Restored from an export." }));
  });

  test("apply says what it cannot restore, restores the rest, and lifts no newer pause", async () => {
    const source = await steered();
    await source.schedules.set("secret", { job: "mail", every: "1d", input: { login: "hush" } });
    await source.schedules.set("dated", { job: "mail", every: "1d", input: { from: new Date(0) } });
    const exported = await source.setup.export();
    expect(outcomes(await source.setup.apply(exported))["schedule secret"]).toBe("unchanged");
    delete exported.runtime.schedules.secret.inputLacks;
    exported.runtime.overrides["queue gone"] = 3;
    exported.runtime.pauses["queue heavy"] = "until 2020-01-01T00:00:00Z";
    const database = await store.create();
    await openWarden(database, { jobs: jobs(), monitors: { backup: { every: "2d" } } }).startWorker();
    const warden = fromDatabaseAlone(database);
    await warden.pause({ all: true });

    const planned = await warden.setup.apply(exported, { dryRun: true });
    const applied = await warden.setup.apply(exported);
    expect(applied.items).toEqual(planned.items);
    expect(applied.complete).toBe(false);
    expect(outcomes(applied)).toMatchObject({
      "schedule acme": "restored",
      "schedule secret": "not-restored",
      "schedule dated": "not-restored",
      "monitor backup": "not-restored",
      "override of queue gone": "not-restored",
      "pause of queue heavy": "lapsed",
      "pause of all": "kept",
    });
    expect((await warden.setup.export()).runtime.pauses.all).toBe("until resumed");
  });

  test("a bad export changes nothing, wherever its fault is", async () => {
    const exported = await (await steered()).setup.export();
    const warden = openWarden(await store.create(), { jobs: jobs() });
    const spoilt = (part, more) => ({ ...exported, runtime: { ...exported.runtime, [part]: more } });
    for (const [file, message] of [
      [[], "is no export"],
      [{ ...exported, format: "jobwarden-setup/2" }, "cannot read"],
      [{ ...exported, runtime: undefined }, 'no "runtime" section'],
      [spoilt("pause", {}), 'Did you mean "pauses"'],
      [spoilt("pauses", { "job mail": true }), 'must be "until resumed"'],
      [spoilt("pauses", { "job mail": "until 2030-01-31 09:00" }), "a time with its zone"],
      [spoilt("pauses", { mail: "until resumed" }), 'must be named "all"'],
      [spoilt("overrides", { "queue heavy": 0 }), "whole number from 1"],
      [spoilt("monitors", { backup: { every: "5M" } }), "ambiguous"],
      [spoilt("schedules", { acme: { job: "report", cron: "61 * * * *" } }), "cron"],
    ]) {
      await expect(warden.setup.apply(file)).rejects.toThrow(message);
    }
    expect(await warden.audit()).toEqual([]);
  });
});

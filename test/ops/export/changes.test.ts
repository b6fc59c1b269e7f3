import { expect, test } from "vitest";
import { createWarden, defineJob } from "../../../src/index.js";
import { readRelease } from "../../../src/ops/export/deployment.js";
import { openWarden } from "../../engine/wardens.js";
import { describeStores } from "../../support/databases.js";
import { until } from "../../support/wait.js";

const job = (name, options = {}) => defineJob({ name, run() {}, ...options });
const version = (release, hard = "1h") => ({ release, jobs: [job("report", { timeouts: { hard } })] });
const start = (database, config) => openWarden(database, config).startWorker();
const descriptions = async (database) =>
  (await openWarden(database).setup.changes()).map((change) => change.description).reverse();

describeStores("changes of set-up", (store) => {
  test("a deploy is recorded once, however many workers start with it or restart", async () => {
    const database = await store.create();
    await (await start(database, version("v1"))).stop();
    await (await start(database, version("v1"))).stop();
    await Promise.all([1, 2, 3].map(() => start(database, version("v2", "10m"))));

    expect(await descriptions(database)).toEqual([
      "release v1; first set-up",
      "release v2; job report: timeouts.hard changed",
    ]);
    const { setup } = openWarden(database);
    const [latest] = await setup.changes({ limit: 1 });
    expect(latest).toMatchObject({ release: "v2", differences: ['job report: timeouts.hard "1h" → "10m"'] });
    expect(await setup.changes({ since: new Date(Date.parse(latest.at) + 1) })).toEqual([]);
    expect(await setup.changes({ until: latest.at })).toHaveLength(2);
  });

  test("a rollback is a change, also while a worker of the old release is still alive", async () => {
    const database = await store.create();
    await start(database, version("v1"));
    await start(database, { release: "v2", jobs: [job("report"), job("mail")] });
    await start(database, version("v1"));

    expect((await descriptions(database)).slice(1)).toEqual([
      "release v2; job mail added",
      "release v1; job mail removed",
    ]);
  });

  test("services that share a database are each compared with their own last start", async () => {
    const database = await store.create();
    const billing = { release: "b1", jobs: [job("bill"), defineJob({ name: "mail" })] };
    const mailer = { release: "m7", jobs: [job("mail")] };
    for (const config of [billing, mailer, billing, mailer, { ...mailer, release: undefined }, mailer]) {
      await (await start(database, config)).stop();
    }
    const bare = createWarden({ database: database.url, logger: false });
    await bare.startWatchdog();
    await bare.close();

    expect(await descriptions(database)).toEqual(["release b1; first set-up", "release m7; new config with mail"]);
  });

  test("an old worker that goes on under a new id is no rollback", async () => {
    const database = await store.create();
    const old = await start(database, { ...version("v1"), workerTimeout: "1s" });
    await start(database, version("v2"));
    const { id } = old;
    await database.query("update jobwarden.workers set state = 'lost' where id = $1", [id]);
    await until(() => old.id !== id);

    expect(await descriptions(database)).toHaveLength(2);
  });

  test("a description names queue and schedule settings, and nothing of an input", async () => {
    const database = await store.create();
    const config = (concurrency, every, input) => ({
      jobs: [job("report")],
      queues: { default: { concurrency } },
      schedules: { nightly: { job: "report", every, input } },
    });
    await start(database, config(1, "1d", { "dana@example.com": 1 }));
    await start(database, config(2, "2d", { "erin@example.com": 2 }));

    expect((await descriptions(database))[1]).toBe(
      "queue default: concurrency changed; schedule nightly: every, input changed",
    );
  });
});

test("the release comes from the config, then JOBWARDEN_RELEASE, then the host's commit", () => {
  const env = { JOBWARDEN_RELEASE: "v2", RENDER_GIT_COMMIT: "0123456789abcdef0123456789abcdef01234567" };
  expect(readRelease("v1", env)).toBe("v1");
  expect(readRelease("", env)).toBe("v2");
  expect(readRelease(undefined, { ...env, JOBWARDEN_RELEASE: " " })).toBe("0123456789ab");
  expect(readRelease(undefined, {})).toBeNull();
  expect(() => readRelease(7, {})).toThrow("release must be a text");
});

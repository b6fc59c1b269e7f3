import pg from "pg";
import { expect, it, onTestFinished } from "vitest";
import { execute } from "../../../src/db/postgres/connections.js";
import { drive } from "../../../src/db/work.js";
import { completeAndClaim } from "../../../src/engine/claim/postgres-claim.js";
import { defineJob } from "../../../src/index.js";
import { describePostgres } from "../../support/databases.js";
import { until } from "../../support/wait.js";
import { times } from "../claim/gauge.js";
import { openWarden } from "../wardens.js";
import { count } from "./scene.js";

describePostgres("a worker that freezes while it is sent a large claim", (store) => {
  // The server's timeout for unread data is one of Linux.
  it.runIf(process.platform === "linux")("does not keep the jobs from other workers", async () => {
    const database = await store.create();
    const job = defineJob({ name: "mail", run() {} });
    const warden = openWarden(database, { jobs: [job] });
    await warden.enqueueMany(
      job,
      times(40, () => ".".repeat(1_000_000)),
    );
    await database.query(
      "insert into jobwarden.workers values ('frozen', 'worker', 'live', 'host', 1, 40, 1e9, 0, 1e15)",
    );
    const frozen = new pg.Client(database.url);
    await frozen.connect();
    const socket = frozen.on("error", () => {}).connection.stream.pause();
    const lane = { name: "mail", rank: 0, runAt: 0, id: "0", queue: "default", max: 40, version: 1, limiters: [] };
    const lanes = [{ ...lane, timeouts: { softMs: null, progressMs: 1e6, hardMs: 1e6 } }];
    const freeSlots = { own: new Map(), shared: 40 };
    const [{ revision }] = await database.query("select revision from jobwarden.limits_revision");
    const request = {
      worker: "frozen",
      claim: 1,
      successes: [],
      spentClaims: [],
      lanes,
      freeSlots,
      limiters: [],
      revision,
    };
    const claim = drive(completeAndClaim(request), (statement) => execute(frozen, statement)).catch((error) => error);
    onTestFinished(() => socket.destroy() && claim);
    await until(() =>
      count(database, "pg_stat_activity where datname = current_database() and wait_event = 'ClientWrite'"),
    );

    await warden.startWorker();
    await until(async () => (await count(database, "jobwarden.finished")) === 40);
    expect(await count(database, "jobwarden.finished where attempts = 1 and worker <> 'frozen'")).toBe(40);
  });
});

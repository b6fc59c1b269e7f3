// Logins beside an import that holds row locks, on one PostgreSQL.
import { fork } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { createWarden, defineJob } from "../.build/dist/index.js";
import { lineChart } from "../chart.js";
import { scaled } from "../inputs.js";

const accounts = 2_000;
const chunks = 2_500;
const concurrency = 50;
const against = "logins alone";

export default {
  unit: "p95 of logins in ms",
  ownQueue: true,
  timeoutMinutes: 10,
  contenders: ["jobwarden-postgres"],
  extras: { importSeconds: "import, s", failed: "failed logins" },
  cases: [
    { label: against, against },
    { label: "import unlimited", against, limits: {} },
    { label: "import with a fixed cap of 3", against, limits: { concurrency: 3 } },
    { label: "import adaptive", against, limits: { adaptive: true } },
  ],

  async measure({ database, limits, scale }) {
    await database.query(`
      CREATE TABLE accounts AS SELECT id, md5(id::text) AS password_hash, now() AS last_login, 0 AS balance
      FROM generate_series(1, ${accounts}) id;
      ALTER TABLE accounts ADD PRIMARY KEY (id);
      CREATE TABLE entries (account_id integer, amount integer)`);
    const work = limits && (await prepareImport(database.url, limits, scaled(chunks, scale)));
    await database.prepareForTiming();
    const foreground = fork(new URL("../logins.js", import.meta.url));
    foreground.send({ url: database.url, accounts, perSecond: 200 });
    await once(foreground, "message");

    const startedAt = performance.now();
    await (work ? work.run() : sleep(20_000 * scale));
    const importSeconds = work && (performance.now() - startedAt) / 1000;
    foreground.send("stop");
    const [{ logins, failed }] = await once(foreground, "message");
    foreground.disconnect();
    await work?.close();

    const bySecond = [...Map.groupBy(logins, (login) => login.second)].sort(([a], [b]) => a - b);
    const latency = bySecond.map(([, each]) => p95(each));
    return { figure: p95(logins), importSeconds, failed, latency, running: work?.running ?? [] };
  },

  /** Charts the run of each case whose figure is the median. */
  finish(rows) {
    if (rows.length === 0) return;
    const typical = rows.map(({ settings, runs }) => ({
      label: settings.label,
      ...runs.toSorted((a, b) => a.figure - b.figure)[runs.length >> 1],
    }));
    const panel = (title, key) => ({ title, lines: typical.map((run) => ({ label: run.label, values: run[key] })) });
    const path = new URL("../.build/adaptive.svg", import.meta.url);
    writeFileSync(
      path,
      lineChart([panel("p95 of logins, ms", "latency"), panel("import jobs running at once", "running")]),
    );
    console.error(`The chart is in ${path.pathname}.`);
  },
};

async function prepareImport(url, limits, importJobs) {
  const pool = new pg.Pool({ connectionString: url, max: concurrency });
  const finished = Promise.withResolvers();
  const running = [];
  let [now, done, startedAt] = [0, 0, 0];
  const job = defineJob({
    name: "import-chunk",
    async run(ids) {
      const second = Math.floor((performance.now() - startedAt) / 1000);
      running[second] = Math.max(running[second] ?? 0, ++now);
      await importChunk(pool, ids).catch(finished.reject);
      now--;
      if (++done === importJobs) finished.resolve();
    },
  });
  const warden = createWarden({ database: url, jobs: [job], queues: { default: limits }, logger: false });
  const chunk = () => Array.from({ length: 20 }, () => 1 + Math.floor(Math.random() * accounts));
  await warden.enqueueMany(job, Array.from({ length: importJobs }, chunk));
  return {
    running,
    async run() {
      startedAt = performance.now();
      await warden.startWorker({ concurrency });
      await finished.promise;
    },
    close: () => Promise.all([warden.close(), pool.end()]),
  };
}

/** It holds its locks for 20 ms of other work, as an import that parses or calls out inside its transaction does. */
async function importChunk(pool, ids) {
  const client = await pool.connect();
  try {
    await client.query("BEGIN");
    await client.query("SELECT FROM accounts WHERE id = ANY($1) ORDER BY id FOR UPDATE", [ids]);
    await client.query("INSERT INTO entries SELECT id, n FROM unnest($1::integer[]) id, generate_series(1, 5) n", [
      ids,
    ]);
    await sleep(20);
    await client.query("UPDATE accounts SET balance = balance + 15 WHERE id = ANY($1)", [ids]);
    await client.query("COMMIT");
  } finally {
    client.release();
  }
}

function p95(logins) {
  return logins.map(({ ms }) => ms).sort((a, b) => a - b)[Math.floor(logins.length * 0.95)];
}

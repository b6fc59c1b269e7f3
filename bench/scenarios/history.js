// The drain at the front of a million waiting jobs, above ten million finished ones.
import { setTimeout as sleep } from "node:timers/promises";
import { costs } from "../clock.js";
import { copyJob } from "../copy-jobs.js";
import { inputOf, scaled } from "../inputs.js";
import { jobsFor, timeDrain } from "../time-drain.js";

const WAITING = 1_000_000;
const FINISHED = 10_000_000;
const SPAN_MS = 6 * 86_400_000;
const CHUNK = 250_000;
const behind = { n: -1, text: inputOf(10).text };

export default {
  unit: "jobs/s",
  timeoutMinutes: 15,
  contenders: ["jobwarden-postgres", "jobwarden-sqlite"],
  extras: costs,
  cases: [24, 200].flatMap((concurrency) => {
    const against = `empty, concurrency ${concurrency}`;
    return [
      { label: against, against, concurrency },
      { label: `large tables, concurrency ${concurrency}`, against, concurrency, keepsDatabase: true },
    ];
  }),

  async measure({ queue, database, keepsDatabase, ...run }) {
    const { warden } = queue;
    const value = async (select) => Number((await database.query(select))[0].value);
    if (keepsDatabase) await fill(queue, database, run.scale);
    await catchUp(warden, database);
    const lastId = await value("SELECT coalesce(max(id), 0) AS value FROM jobwarden.jobs");
    const oldest = await value(`SELECT coalesce(min(run_at), ${Date.now()}) AS value FROM jobwarden.jobs`);

    // The timed jobs have been due the longest. Those behind them keep their slots until the clock has stopped.
    const released = Promise.withResolvers();
    let worker;
    const front = {
      enqueueMany: (inputs) => warden.enqueueMany("bench", inputs, { runAt: new Date(oldest - 1_000) }),
      async startWorker({ concurrency, handler }) {
        const either = (input) => (input.n === behind.n ? released.promise : handler(input));
        worker = await queue.startWorker({ concurrency, handler: either });
      },
      hasUnfinished: async () => (await value("SELECT coalesce(max(id), 0) AS value FROM jobwarden.jobs")) > lastId,
      countSucceeded: () =>
        value(`SELECT count(*) AS value FROM jobwarden.finished WHERE id > ${lastId} AND state = 'succeeded'`).then(
          (total) => total - earlier,
        ),
    };
    const earlier = await value(`SELECT count(*) AS value FROM jobwarden.finished WHERE id > ${lastId}`);
    const measured = await timeDrain({ ...run, queue: front, database, jobs: jobsFor(run) });
    const stopped = worker.stop();
    released.resolve();
    await stopped;
    return measured;
  },
};

/** Seeds a new database. In one that earlier runs have used, it replaces the waiting jobs that they took. */
async function fill(queue, database, scale) {
  const waiting = scaled(WAITING, scale);
  const isNew = (await database.query("SELECT 1 FROM jobwarden.finished LIMIT 1")).length === 0;
  if (isNew) {
    await seedFinished(database, scaled(FINISHED, scale));
    await queue.enqueue(behind);
    await copyJob(database, "bench", waiting);
  }
  await queue.enqueueMany(Array(Math.max(0, waiting - (await queue.countWaiting()))).fill(behind));
  // An installation of this age has been vacuumed, and autovacuum must not catch up during a run.
  if (database.kind === "postgres") await database.query("VACUUM (INDEX_CLEANUP ON) jobwarden.jobs");
  if (database.kind === "postgres" && isNew) await database.query("VACUUM (FREEZE) jobwarden.finished");
}

/** Every index grows at its end only, so building them afterwards would save little. */
async function seedFinished(database, total) {
  const onPostgres = database.kind === "postgres";
  const now = Date.now();
  const uuid = onPostgres ? "lpad(to_hex(n), 32, '0')::uuid" : "printf('00000000-0000-4000-8000-%012x', n)";
  for (let first = 1; first <= total; first += CHUNK) {
    const last = Math.min(total, first + CHUNK - 1);
    const numbers = onPostgres
      ? `SELECT generate_series(${first}::bigint, ${last})`
      : `SELECT ${first} UNION ALL SELECT n + 1 FROM numbers WHERE n < ${last}`;
    await database.query(`
      WITH RECURSIVE numbers(n) AS (${numbers}),
        made AS (SELECT n, ${now - SPAN_MS - 60_000} + n * ${SPAN_MS} / ${total} AS at FROM numbers)
      INSERT INTO jobwarden.finished (id, uuid, created_at, run_at, priority, name, queue, input, version, started_at,
        moved_at, ended_at, worker, claim, attempts, state)
      SELECT n, ${uuid}, at, at, 0, 'bench', 'default', '${JSON.stringify(behind)}', 1, at, at, at + 1, 'seed', n, 1,
        'succeeded' FROM made`);
  }
  await database.query(
    onPostgres
      ? `ALTER TABLE jobwarden.jobs ALTER id RESTART WITH ${total + 1}`
      : `INSERT INTO sqlite_sequence (name, seq) VALUES ('jobwarden.jobs', ${total})`,
  );
  await database.query(`UPDATE jobwarden.stats_state SET rolled_to = ${now}`);
}

/** A running installation has its statistics up to date and its backlog counted. */
async function catchUp(warden, database) {
  const since = Date.now();
  await database.query("UPDATE jobwarden.stats_state SET next_at = 0");
  const watchdog = await warden.startWatchdog();
  const done = `SELECT 1 FROM jobwarden.stats_state WHERE sampled_at >= ${since} AND rolled_to >= ${since - 1_000}`;
  while ((await database.query(done)).length === 0) await sleep(20);
  await watchdog.stop();
}

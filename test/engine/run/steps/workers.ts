import { execFileSync } from "node:child_process";
import { defineJob } from "../../../../src/index.js";
import { spawnNode } from "../../../support/processes.js";
import { until } from "../../../support/wait.js";
import { expireLease } from "../../recover/scene.js";
import { openWarden } from "../../wardens.js";

export const atOnce = { backoff: [0] };

/** One job named "job", running on a worker in this process. */
export async function runJob(database, options, config = {}) {
  const job = defineJob({ name: "job", retry: atOnce, ...options });
  const warden = openWarden(database, { jobs: [job], ...config });
  const { id } = await warden.enqueue(job);
  const worker = await warden.startWorker();
  return { warden, worker, job, id };
}

/** A worker in this process, for a job named "job" that is there already. */
export async function takeOver(database, options) {
  const warden = openWarden(database, { jobs: [defineJob({ name: "job", retry: atOnce, ...options })] });
  await warden.startWorker({ concurrency: 10 });
  return warden;
}

/** Enqueues a job whose handler lives in another process. */
export async function enqueueElsewhere(database, input = undefined) {
  const job = defineJob({ name: "job" });
  return (await openWarden(database, { jobs: [job] }).enqueue(job, input)).id;
}

/**
 * A worker process for one job named "job". `members` is the source text of its options, and can call `say(text)`,
 * `never()`, `crash()` and `woken()`, which resolves after a SIGCONT.
 */
export function spawnWorker(database, members, { workerTimeout = "15s" } = {}) {
  const child = spawnNode(`
    import { once } from "node:events";
    import { writeSync } from "node:fs";
    import { createWarden, defineJob } from "jobwarden";
    const say = (text) => void writeSync(1, text + "\\n");
    const never = () => new Promise(() => {});
    const crash = () => { process.kill(process.pid, "SIGKILL"); return never(); };
    const woken = () => once(process, "SIGCONT");
    const warden = createWarden({
      database: ${JSON.stringify(database.url)},
      jobs: [defineJob({ name: "job", retry: { backoff: [0] }, ${members} })],
      workerTimeout: ${JSON.stringify(workerTimeout)},
      checkEvery: 100,
      logger: { debug() {}, info() {}, warn: (_, line) => say(line), error: (_, line) => say(line) },
    });
    await warden.startWorker({ concurrency: 10 });
  `);
  return {
    ...child,
    said: (text) => until(() => child.stdout().includes(text)),
    async died() {
      await child.exited;
      await expireLease(database, child);
    },
    async freeze({ lease = "expires" } = {}) {
      // A process that is frozen while it holds SQLite's write lock blocks every other.
      const sqlite = database.url.startsWith("sqlite:");
      if (sqlite) await database.query("begin immediate");
      child.kill("SIGSTOP");
      await until(() => String(execFileSync("ps", ["-o", "stat=", "-p", String(child.pid)])).includes("T"));
      if (sqlite) await database.query("commit");
      if (lease === "expires") await expireLease(database, child);
    },
  };
}

/** Counts the row versions that updates of a job and writes to the journal make, from now on. */
export async function countWrites(database) {
  await openWarden(database).getJob("1");
  await database.query("create table writes (target text)");
  const postgres = !database.url.startsWith("sqlite:");
  if (postgres) {
    await database.query(`create function note_write() returns trigger language plpgsql as
      $$ begin insert into public.writes values (tg_table_name); return null; end $$`);
  }
  for (const [event, table] of [
    ["update", "jobs"],
    ["insert", "journal"],
    ["update", "journal"],
  ]) {
    const action = postgres ? "execute function note_write()" : `begin insert into writes values ('${table}'); end`;
    await database.query(
      `create trigger note_${event}_${table} after ${event} on jobwarden.${table} for each row ${action}`,
    );
  }
  return async (table) => (await database.query("select 1 from writes where target = $1", [table])).length;
}

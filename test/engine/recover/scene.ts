import { defineJob } from "../../../src/index.js";
import { spawnNode } from "../../support/processes.js";
import { startProxy } from "../../support/proxy.js";
import { gate, until } from "../../support/wait.js";

export const quickRetry = { backoff: [10], jitter: 0 };

/** An exchange that offers to claim jobs of this name. */
export const claimOf = (name) => new RegExp(`exchange_v2.*"name":"${name}"`, "s");

/**
 * A process with a `warden` for `jobs`, the source text of a list of job definitions. It runs `main`, and can `say`
 * things that the test waits for with `said`.
 */
export function spawnWarden(database, { jobs = "[]", config = {}, first = "", main = "await warden.startWorker();" }) {
  const child = spawnNode(`
    import { createWarden, defineJob, TransientError } from "jobwarden";
    const say = (text) => console.log("said: " + text);
    const signalled = (name) => new Promise((resolve) => process.once(name, resolve));
    ${first}
    const config = ${JSON.stringify({ database: database.url, checkEvery: 100, ...config })};
    const warden = createWarden({ ...config, jobs: ${jobs}.map((job) => defineJob(job)) });
    ${main}`);
  const sayings = () => [...child.stdout().matchAll(/^said: (.*)\n/gm)].map((match) => match[1]);
  return { ...child, sayings, said: (text) => until(() => sayings().includes(text)) };
}

/** A job whose handler waits for `finish`, and then returns what `end` does. */
export function heldJob(definition = {}, end = (_input, _ctx): unknown => "done") {
  const finished = gate();
  const runs = [];
  const job = defineJob({
    name: "held",
    ...definition,
    async run(input, ctx) {
      runs.push(ctx);
      await finished.promise;
      return end(input, ctx);
    },
  });
  return { job, runs, finish: finished.open, started: (count = 1) => until(() => runs.length >= count) };
}

/** A way to the database that can fail: a proxy that is cut, or a file whose write lock the test holds. */
export async function breakableRoute(store, database) {
  if (store.kind === "postgres") return startProxy(database.url);
  return { url: database.url, cut: () => database.query("begin immediate"), restore: () => database.query("commit") };
}

/** SQLite has one write lock, and a process that is frozen while it holds that stops every other. */
export async function freeze(store, database, child) {
  if (store.kind === "sqlite") await database.query("begin immediate");
  child.kill("SIGSTOP");
  if (store.kind === "sqlite") await database.query("commit");
}

/** For a process that is dead or frozen. With a short timeout from its start, a busy machine would lose it while it lives. */
export function expireLease(database, child) {
  return database.query("update jobwarden.workers set timeout_ms = 100 where pid = $1", [child.pid]);
}

/** Resolves once watchdogs have gone on checking for this long, by the database's clock. */
export async function watchedFor(database, ms) {
  const lastCheck = async () => {
    const [turn] = await database.query("select taken_at from jobwarden.task_locks where purpose = 'watchdog'");
    return Number(turn?.taken_at ?? 0);
  };
  const before = await lastCheck();
  const from = await until(async () => {
    const at = await lastCheck();
    return at > before && at;
  });
  await until(async () => (await lastCheck()) >= from + ms);
}

export async function count(database, from) {
  return Number((await database.query(`select count(*) as n from ${from}`))[0].n);
}

export function complaints(warden) {
  return warden.logs.filter((line) => line.level === "warn" || line.level === "error").map((line) => line.message);
}

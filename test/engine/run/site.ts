import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { spawnCli, spawnNode, tempDir } from "../../support/processes.js";
import { until } from "../../support/wait.js";
import { openWarden } from "../wardens.js";

export const WORKER_TIMEOUT_MS = 1_500;

/**
 * A worker timeout that is short enough to wait out several times. It takes two checks to declare a worker lost, so
 * their slow pace keeps a pause of a loaded machine from costing the lease.
 */
export const shortLease = { config: `workerTimeout: ${WORKER_TIMEOUT_MS}, checkEvery: "2s"` };

/**
 * A project whose config has the given jobs. Their source can use `mark(name, value)` to tell the test something,
 * `isOpen(name)` to ask whether the test has called `open`, and `spin(condition)` to block the event loop.
 */
export function createSite(database, jobs: string, { config = "", before = "" } = {}) {
  const cwd = tempDir();
  const options = { cwd, env: { JOBWARDEN_DATABASE_URL: database.url } };
  const write = (name: string, text: string) => writeFileSync(join(cwd, name), text);
  write(
    "jobwarden.config.mjs",
    `import { appendFileSync, existsSync } from "node:fs";
    import { setTimeout as sleep } from "node:timers/promises";
    import { defineJob } from "jobwarden";
    const mark = (name, value = process.pid) => appendFileSync(name + ".marks", JSON.stringify(value) + "\\n");
    const isOpen = (name) => existsSync(name + ".open");
    const opened = async (name) => { while (!isOpen(name)) await sleep(10); };
    // It naps without yielding, which leaves the cores to other tests.
    const spin = (done = () => false) => { while (!done()) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5); };
    ${before}
    export default { checkEvery: 250, jobs: [${jobs}].map(defineJob), ${config} };`,
  );
  const warden = openWarden(database, { alerts: undefined });
  const marks = (name: string) => {
    const path = join(cwd, `${name}.marks`);
    const lines = existsSync(path) ? readFileSync(path, "utf8").split("\n") : [];
    return lines.slice(0, -1).map((line) => JSON.parse(line));
  };
  async function started(process) {
    await until(() => process.stderr().includes("is running"));
    return process;
  }
  return {
    ...warden,
    options,
    write,
    marks,
    marked: async (name: string) => (await until(() => marks(name).length > 0 && marks(name)))[0],
    open: (name: string) => write(`${name}.open`, ""),
    add: async (name: string, input: unknown = {}, more = {}) => (await warden.enqueue(name, input, more)).id,
    run: (...args: string[]) => started(spawnCli(args, options)),
    /** A watchdog in the test's own process. */
    watch: (settings = {}) => openWarden(database, { workerTimeout: WORKER_TIMEOUT_MS, ...settings }).startWatchdog(),
    /** A worker started through the library. Both arguments are source text. */
    embed: (workerOptions = "{}", overrides = "{}") =>
      started(
        spawnNode(
          `import { createWarden } from "jobwarden";
          import config from "./jobwarden.config.mjs";
          await createWarden({ ...config, ...${overrides} }).startWorker(${workerOptions});
          console.error("is running");`,
          options,
        ),
      ),
    workers: () => database.query("select * from jobwarden.workers where role = 'worker' order by started_at"),
  };
}

export function logsOf(process) {
  const lines = process.stdout().split("\n").slice(0, -1);
  return lines.filter((line) => line.startsWith("{")).map((line) => JSON.parse(line));
}

/** An orphan stays a zombie where nothing reaps it, as in a container. */
export function isAlive(pid: number) {
  try {
    process.kill(pid, 0);
    return process.platform !== "linux" || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

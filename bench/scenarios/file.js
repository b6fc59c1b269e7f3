// The command line's `enqueue NAME --file`, in a process of its own.
import { spawnSync } from "node:child_process";
import { appendFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { BATCH_SIZE, inputsFrom, scaled } from "../inputs.js";

const urlOf = (path) => new URL(path, import.meta.url).href;
const config = `import { defineJob } from "${urlOf("../.build/dist/index.js")}";
export default { jobs: [defineJob({ name: "bench" })] };`;
const against = "100,000 lines";

export default {
  unit: "peak resident MB",
  rounds: 1,
  timeoutMinutes: 5,
  contenders: ["jobwarden-postgres", "jobwarden-sqlite"],
  extras: { seconds: "seconds", rate: "jobs/s" },
  cases: [
    { label: against, against, lines: 100_000 },
    { label: "1,000,000 lines", against, lines: 1_000_000 },
  ],

  async measure({ queue, database, folder, lines, scale }) {
    const jobs = scaled(lines, scale);
    writeFileSync(join(folder, "jobwarden.config.mjs"), config);
    for (let first = 0; first < jobs; first += BATCH_SIZE) {
      const inputs = inputsFrom(first, Math.min(BATCH_SIZE, jobs - first));
      appendFileSync(join(folder, "inputs.jsonl"), inputs.map((input) => `${JSON.stringify(input)}\n`).join(""));
    }

    const node = ["--import", urlOf("../peak-memory.js"), ...profileFlags(process.env.BENCH_PROFILE)];
    const command = [fileURLToPath(urlOf("../.build/dist/cli/main.js")), "enqueue", "bench", "--file", "inputs.jsonl"];
    const startedAt = performance.now();
    const { error, status, signal, output } = spawnSync(process.execPath, [...node, ...command], {
      cwd: folder,
      timeout: Math.round(240_000 * Math.max(1, scale)),
      env: { ...process.env, JOBWARDEN_DATABASE_URL: database.url },
      stdio: ["ignore", "inherit", "inherit", "pipe"],
    });
    const seconds = (performance.now() - startedAt) / 1000;
    if (status !== 0) throw error ?? new Error(`The command ended with ${signal ?? `status ${status}`}.`);

    const stored = await queue.countWaiting();
    if (stored !== jobs) throw new Error(`${stored} of ${jobs} jobs are stored.`);
    return { figure: Number(output[3]) / 1e6, seconds, rate: jobs / seconds };
  },
};

function profileFlags(prefix) {
  if (!prefix) return [];
  return ["--cpu-prof", `--cpu-prof-dir=${dirname(prefix)}`, `--cpu-prof-name=${basename(prefix)}-command.cpuprofile`];
}

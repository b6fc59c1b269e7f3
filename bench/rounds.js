import { fork } from "node:child_process";
import { once } from "node:events";
import { closeSync, mkdtempSync, openSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** Fills each row's `runs`. A row whose run fails gets a `failure` and sits out the rest; the others go on. */
export async function runRounds({ scenario, rows, rounds }, stores, options) {
  const kept = new Map();

  async function measureRow(row, round) {
    const { settings, contender } = row;
    const name = `${scenario.name}, ${settings.label}, ${contender.label}`;
    let database = settings.keepsDatabase && kept.get(contender);
    try {
      database ||= await stores.get(contender.store).create();
      if (settings.keepsDatabase) kept.set(contender, database);
      const measured = await measureInChild({ scenario, ...row, round, url: database.url }, options);
      row.runs.push(measured);
      console.error(`${round}/${rounds} ${name}: ${measured.figure.toFixed(1)} ${scenario.unit}`);
    } catch (error) {
      row.failure = error.message;
      console.error(`${round}/${rounds} ${name} FAILED: ${error.message}`);
    } finally {
      if (!settings.keepsDatabase) await database?.remove();
    }
  }

  for (let round = 1; round <= rounds; round++) {
    const left = rows.filter((row) => !row.failure);
    for (const ofCase of Map.groupBy(left, (row) => row.settings).values()) {
      // Each round starts with another contender, so that none always follows the same one.
      const first = (round - 1) % ofCase.length;
      const inTurn = [...ofCase.slice(first), ...ofCase.slice(0, first)];
      if (scenario.together) await Promise.all(inTurn.map((row) => measureRow(row, round)));
      else for (const row of inTurn) await measureRow(row, round);
    }
  }
  for (const database of kept.values()) await database.remove();
}

async function measureInChild({ scenario, settings, contender, round, url }, { jobs, scale, profile }) {
  const folder = mkdtempSync(join(tmpdir(), "jobwarden-run-"));
  const removeFolder = () => rmSync(folder, { recursive: true, force: true });
  process.once("exit", removeFolder);
  // Standard output is kept for the tables.
  const output = openSync(join(folder, "output"), "w");
  const name = [scenario.name, settings.label, contender.name, round].join("-").replace(/\W+/g, "-");
  const minutes = (scenario.timeoutMinutes ?? 2) * Math.max(1, scale, (jobs ?? 0) / 10_000);
  try {
    const child = fork(new URL("measure.js", import.meta.url), {
      stdio: ["ignore", output, "inherit", "ipc"],
      env: { ...process.env, BENCH_PROFILE: profile ? join(profile, name) : "" },
      timeout: Math.round(minutes * 60_000),
      killSignal: "SIGKILL",
    });
    const order = { scenario: scenario.name, contender: contender.name, url };
    child.send({ ...order, settings: { jobs, scale, folder, ...settings } });
    let measured;
    child.once("message", (message) => {
      measured = message;
    });
    const [code, signal] = await once(child, "close");
    if (code === 0 && measured !== undefined) return measured;
    throw new Error(child.killed ? `no end after ${minutes} minutes` : (signal ?? `status ${code}`));
  } finally {
    closeSync(output);
    process.off("exit", removeFolder);
    removeFolder();
  }
}

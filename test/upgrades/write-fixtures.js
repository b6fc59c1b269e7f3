// Writes the fixtures of the current format. Those of a released format must never be written again.
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import os from "node:os";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import * as jobwarden from "../../dist/index.js";
import { startPostgres } from "../../scripts/postgres.js";
import { backUp } from "./backups.js";
import { fillWithSample, sampleConfig, viewOf } from "./sample.js";

// A fixture says nothing of the machine that wrote it.
os.hostname = () => "sample";
syncBuiltinESMExports();
Error.stackTraceLimit = 0;

const folder = mkdtempSync(join(os.tmpdir(), "jobwarden-fixture-"));
const server = await startPostgres({ durable: false });
try {
  await write("postgres", server.url);
  await write("sqlite", `sqlite:${join(folder, "jobs.db")}`);
} finally {
  await server.stop();
  rmSync(folder, { recursive: true });
}

async function write(store, database) {
  const alerts = [];
  const warden = jobwarden.createWarden({ ...sampleConfig(jobwarden, { troubled: true, alerts }), database });
  const stem = join(import.meta.dirname, "fixtures", `format-${(await warden.migrate()).to}.${store}`);
  if (existsSync(`${stem}.gz`) && !process.argv.includes("--replace")) {
    throw new Error(`${stem}.gz exists. If no release has had this format, run "npm run fixtures -- --replace".`);
  }
  const worker = await fillWithSample(warden, alerts);
  writeFileSync(`${stem}.gz`, gzipSync(await backUp(database)));
  writeFileSync(`${stem}.json`, `${JSON.stringify(await viewOf(warden), null, 2)}\n`);
  await worker.stop({ timeout: 0 });
  await warden.close();
  console.log(`Wrote ${stem}.gz and .json.`);
}

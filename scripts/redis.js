import { spawn } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { freePort } from "./programs.js";
import { findProgram, installSystemPackages } from "./system-packages.js";

const program = { names: ["redis-server"] };

/**
 * Starts a throwaway server on a free loopback port and resolves with `{ url, stop }`.
 * It writes its log to disk once a second. Its data is removed on `stop()`, or when this process exits.
 */
export async function startRedis() {
  if (!findProgram(program)) installSystemPackages(["redis-server"]);
  const path = findProgram(program);
  if (!path) throw new Error('No Redis is installed. Run "sudo apt-get install redis-server", or put it on PATH.');

  const dir = mkdtempSync(join(tmpdir(), "jobwarden-redis-"));
  const port = await freePort();
  const settings = { bind: "127.0.0.1", port, dir, save: "", appendonly: "yes", appendfsync: "everysec" };
  const args = Object.entries(settings).flatMap(([name, value]) => [`--${name}`, String(value)]);
  const server = spawn(path, args, { stdio: ["ignore", "pipe", "inherit"] });
  const stop = () => {
    server.kill("SIGKILL");
    rmSync(dir, { recursive: true, force: true, maxRetries: 3 });
  };
  process.once("exit", stop);

  await new Promise((resolve, reject) => {
    let log = "";
    server.stdout.on("data", (chunk) => {
      log += chunk;
      if (log.includes("Ready to accept connections")) resolve();
    });
    server.once("error", reject).once("close", () => reject(new Error(`Redis stopped at its start:\n${log}`)));
  });
  return { url: `redis://127.0.0.1:${port}`, stop };
}

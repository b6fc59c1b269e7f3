import { fork, spawnSync } from "node:child_process";
import { existsSync, readdirSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { foldersOnPath } from "./programs.js";
import { installSystemPackages } from "./system-packages.js";

const debianFolder = "/usr/lib/postgresql";

export class PostgresMissingError extends Error {
  name = "PostgresMissingError";

  constructor() {
    super('No PostgreSQL server is installed. Run "sudo apt-get install postgresql", or put its initdb on PATH.');
  }
}

/**
 * Starts a throwaway server on a free loopback port and resolves with `{ url, stop }`.
 * Its data is removed on `stop()`, or when this process ends in any way.
 * With `tls`, the paths of a `cert` and its `key`, it refuses connections that are not encrypted.
 */
export async function startPostgres({ durable, tls }) {
  const binaries = postgresBinaries();
  // Detached, so that Ctrl-C reaches only this process and the keeper lives to clean up.
  const keeper = fork(new URL("postgres-keeper.js", import.meta.url), [JSON.stringify({ binaries, durable, tls })], {
    detached: true,
    execArgv: [],
    stdio: ["ignore", "ignore", "inherit", "ipc"],
  });
  const exited = new Promise((resolve) => keeper.once("exit", resolve));
  const url = await new Promise((resolve, reject) => {
    keeper.once("message", resolve);
    keeper.once("error", reject);
    keeper.once("exit", () => reject(new Error(`PostgreSQL from ${binaries} did not start. The cause is above.`)));
  });
  return {
    url,
    async stop() {
      if (keeper.connected) keeper.disconnect();
      await exited;
    },
  };
}

export function postgresBinaries() {
  return findBinaries() ?? installBinaries();
}

export function findBinaries() {
  const candidates = foldersOnPath();
  // The wrapper on Debian fails when only the client is installed, which leaves the next place to look.
  const pgConfig = spawnSync("pg_config", ["--bindir"], { encoding: "utf8" });
  if (pgConfig.status === 0) candidates.push(pgConfig.stdout.trim());
  if (existsSync(debianFolder)) {
    const newestFirst = readdirSync(debianFolder).sort((a, b) => Number(b) - Number(a));
    candidates.push(...newestFirst.map((version) => join(debianFolder, version, "bin")));
  }
  const found = candidates.find((folder) => ["initdb", "postgres"].every((name) => existsSync(join(folder, name))));
  // Only these two may have been linked onto the path, and the other programs are beside the originals.
  return found && dirname(realpathSync(join(found, "initdb")));
}

function installBinaries() {
  installSystemPackages(["postgresql"]);
  const binaries = findBinaries();
  if (!binaries) throw new PostgresMissingError();
  return binaries;
}

import { execFileSync, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer } from "node:net";
import { delimiter, join } from "node:path";

export const isRoot = process.getuid?.() === 0;

export function foldersOnPath() {
  return (process.env.PATH ?? "").split(delimiter).filter(Boolean);
}

export function isOnPath(program) {
  return foldersOnPath().some((folder) => existsSync(join(folder, program)));
}

/** Runs a set-up command. It reports on standard error, because the output of `npm pack` is read by programs. */
export function runSetUp(program, args, options = {}) {
  const { error, status, signal } = spawnSync(program, args, { stdio: ["ignore", 2, 2], ...options });
  if (error) throw error;
  if (status !== 0) throw new Error(`"${[program, ...args].join(" ")}" ended with ${signal ?? `status ${status}`}.`);
}

/** Runs the command that the person asked for, and ends this process the way that it ends. */
export function handOverTo(program, args, options = {}) {
  const { error, status } = spawnSync(program, args, { stdio: "inherit", ...options });
  if (error) throw error;
  process.exit(status ?? 1);
}

/** The `uid` and `gid` to start a server with. PostgreSQL refuses to run as root. */
export function serverUser() {
  const id = (flag) => Number(execFileSync("id", [flag, "nobody"], { encoding: "utf8" }));
  return isRoot ? { uid: id("-u"), gid: id("-g") } : {};
}

export async function freePort() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  return port;
}

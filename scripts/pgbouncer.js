import { spawn } from "node:child_process";
import { chownSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { freePort, isRoot, serverUser } from "./programs.js";

/** Starts PgBouncer in transaction mode before all databases of a server, for the URL's role. */
export async function startPgBouncer(program, serverUrl) {
  for (let attempt = 1; ; attempt++) {
    try {
      return await startOnPort(program, serverUrl, await freePort());
    } catch (error) {
      // Another process can take the port between the probe and PgBouncer's own bind.
      if (attempt === 3 || !error.message.includes("cannot listen")) throw error;
    }
  }
}

async function startOnPort(program, serverUrl, port) {
  const owner = serverUser();
  const url = new URL(serverUrl);
  const folder = mkdtempSync(join(tmpdir(), "jobwarden-pgbouncer-"));
  const login = [url.username, url.password].map((part) => `"${decodeURIComponent(part)}"`).join(" ");
  const settings = {
    listen_addr: "127.0.0.1",
    listen_port: port,
    unix_socket_dir: "",
    pool_mode: "transaction",
    auth_type: "scram-sha-256",
    auth_file: join(folder, "users.txt"),
    max_client_conn: 1000,
    log_connections: 0,
    log_disconnections: 0,
  };
  const lines = Object.entries(settings).map(([name, value]) => `${name} = ${value}`);
  const config = join(folder, "pgbouncer.ini");
  writeFileSync(settings.auth_file, `${login}\n`);
  writeFileSync(
    config,
    ["[databases]", `* = host=${url.hostname} port=${url.port || 5432}`, "[pgbouncer]", ...lines].join("\n"),
  );
  if (isRoot) for (const path of [folder, config, settings.auth_file]) chownSync(path, owner.uid, owner.gid);

  const server = spawn(program, [config], { ...owner, stdio: ["ignore", "ignore", "pipe"] });
  const stop = () => {
    process.off("exit", stop);
    server.kill("SIGKILL");
    rmSync(folder, { recursive: true, force: true });
  };
  process.once("exit", stop);
  let log = "";
  await new Promise((resolve, reject) => {
    server.stderr.on("data", (chunk) => {
      log += chunk;
      if (log.includes("process up")) resolve();
    });
    server.once("error", reject).once("close", () => reject(new Error(`PgBouncer stopped at its start:\n${log}`)));
  }).catch((error) => {
    stop();
    throw error;
  });
  url.host = `127.0.0.1:${port}`;
  return { url: url.href, stop };
}

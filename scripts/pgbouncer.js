import { spawn } from "node:child_process";
import { chmodSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { freePort, serverUser } from "./programs.js";

/** Starts PgBouncer in transaction mode before all databases of a server, for the URL's role. */
export async function startPgBouncer(program, serverUrl) {
  const url = new URL(serverUrl);
  const folder = mkdtempSync(join(tmpdir(), "jobwarden-pgbouncer-"));
  const port = await freePort();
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
  chmodSync(folder, 0o755);

  const server = spawn(program, [config], { ...serverUser(), stdio: ["ignore", "ignore", "pipe"] });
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
  });
  url.host = `127.0.0.1:${port}`;
  return { url: url.href, log: () => log, stop };
}

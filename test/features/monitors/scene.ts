import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { createHandler } from "../../../src/http/handler.js";
import { openWarden } from "../../engine/wardens.js";
import { spawnCli, tempDir } from "../../support/processes.js";
import { until } from "../../support/wait.js";

export const UUID = "5bf66975-d4c7-4bf5-bcc8-b8d8a82ea278";
export const PING_KEY = "plum-7731-quince";

/** A warden with these monitors, its HTTP handler, and ways to wait for alerts. */
export function openMonitors(database, monitors, config = {}) {
  const warden = openWarden(database, { monitors, ...config });
  const log = (_fields, message) => void warden.logs.push({ message });
  const handler = createHandler(warden, {
    logger: { debug: log, info: log, warn: log, error: log },
    pingKey: PING_KEY,
    authorize: () => null,
  });
  return {
    ...warden,
    request: (path: string, init = {}) => handler(new Request(`http://127.0.0.1${path}`, init)),
    async alerted(type: string, subject?: string) {
      const matches = (alert) =>
        alert.type === `incident.${type}` && (subject ?? alert.data.subject) === alert.data.subject;
      return (await until(() => warden.alerts.find(matches))).data;
    },
    stateOf: async (name: string) => (await warden.monitors.get(name))?.state,
    names: async () => (await warden.monitors.list()).map((monitor) => monitor.name),
  };
}

/** A folder with a config whose source has `webhook` at hand. */
export function createProject(databaseUrl: string, config: string) {
  const cwd = tempDir();
  writeFileSync(
    join(cwd, "jobwarden.config.mjs"),
    `import { webhook } from "jobwarden";\nexport default { checkEvery: 100, ${config} };`,
  );
  return { cwd, env: { JOBWARDEN_DATABASE_URL: databaseUrl, JOBWARDEN_PING_KEY: PING_KEY } };
}

export async function startServe(project) {
  const serve = spawnCli(["serve", "--port", "0"], project);
  const [url] = await until(() => /http:\/\/127\.0\.0\.1:\d+/.exec(serve.stderr()));
  return { ...serve, url };
}

export async function curl(...args: string[]) {
  return (await promisify(execFile)("curl", ["--disable", "--noproxy", "*", "-sS", ...args])).stdout;
}

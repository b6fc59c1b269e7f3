import { randomBytes } from "node:crypto";
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, inject, onTestFinished, test } from "vitest";
import { startPgBouncer } from "../../scripts/pgbouncer.js";
import { freePort } from "../../scripts/programs.js";
import { describePostgres, type TestStore } from "../support/databases.js";
import { start } from "../support/processes.js";
import { pgbouncerPath } from "../support/programs.js";
import { createPlainRole, runOnServer } from "../support/roles.js";
import { until } from "../support/wait.js";
import { projectFolder, tool } from "./app.js";
import { repository, run } from "./run.js";

const serverUrl = inject("postgresUrl");
let cwd: string;

/** The built app on a new database, which it reaches only through PgBouncer. */
async function startApp(store: TestStore, extra: Record<string, string> = {}) {
  const role = await createPlainRole(serverUrl);
  onTestFinished(role.drop);
  const database = await store.create({ bare: true });
  const { pathname } = new URL(database.url);
  await runOnServer(serverUrl, `grant create on database ${pathname.slice(1)} to ${role.name}`);
  await runOnServer(database.url, `grant create on schema public to ${role.name}`);
  const pooler = await startPgBouncer(pgbouncerPath, role.url);
  onTestFinished(pooler.stop);
  const url = Object.assign(new URL(pooler.url), { pathname }).href;
  await runOnServer(url, readFileSync(join(cwd, "prisma/tables.sql"), "utf8"));

  const services = start(["services.mjs"], { cwd, env: { PORT: "0" } });
  const outside = await until(() => /Listening on (\S+)\n/.exec(services.stdout())?.[1]);
  const env = {
    DATABASE_URL: url,
    JOBWARDEN_DATABASE_URL: url,
    JOBWARDEN_KEY: randomBytes(32).toString("base64"),
    CRON_SECRET: "cron-secret",
    MAIL_URL: `${outside}/mails`,
    ALERT_URL: `${outside}/alerts`,
    DEAD_MAN_URL: `${outside}/ping`,
    NEXT_TELEMETRY_DISABLED: "1",
    NODE_ENV: "production",
    ...extra,
  };
  const jobwarden = (...args: string[]) => run(tool("jobwarden"), args, cwd, env);
  await jobwarden("migrate");
  const port = await freePort();
  const server = start([tool("next"), "start", "--hostname", "127.0.0.1", "--port", String(port)], { cwd, env });
  await until(() => server.stdout().includes("Ready"));
  const site = `http://127.0.0.1:${port}`;
  const received = (path: string) => [...services.stdout().matchAll(new RegExp(`^${path} (.*)\n`, "gm"))];
  return {
    env,
    database,
    jobwarden,
    received,
    mails: () => received("/mails").map(([, body = ""]) => JSON.parse(body)),
    cron: (secret: string) => fetch(`${site}/api/cron`, { headers: { authorization: `Bearer ${secret}` } }),
    async signUp(name: string) {
      const body = JSON.stringify({ name, email: `${name.toLowerCase()}@example.com` });
      expect((await fetch(`${site}/api/signup`, { method: "POST", body })).status).toBe(201);
    },
  };
}

const welcome = (name: string) => ({
  to: `${name.toLowerCase()}@example.com`,
  html: expect.stringMatching(`<h1[^>]*>Welcome, ${name}</h1>`),
});

describe.skipIf(!pgbouncerPath || !serverUrl)("the Next.js example, with Prisma behind PgBouncer", () => {
  beforeAll(async () => {
    cwd = projectFolder();
    cpSync(join(repository, "examples/nextjs-welcome"), cwd, { recursive: true });
    // Prisma would download its engine for migrations, which `generate` does not use, and look for updates.
    const offline = { PRISMA_SCHEMA_ENGINE_BINARY: process.execPath, CHECKPOINT_DISABLE: "1" };
    await run(tool("prisma"), ["generate"], cwd, offline);
    await run(tool("next"), ["build"], cwd, {
      JOBWARDEN_DATABASE_URL: `postgres://127.0.0.1:${await freePort()}/none`,
    });
  });

  describePostgres("built", (store) => {
    test("sends its welcome mail with a worker", async () => {
      const app = await startApp(store, { HAS_WORKER: "1" });
      await app.signUp("Ada");
      const worker = start([tool("jobwarden"), "work"], { cwd, env: app.env });

      await until(() => app.mails().length > 0, { timeout: 60_000 });
      expect(app.mails()).toMatchObject([welcome("Ada")]);
      expect(await app.database.query("select pid from jobwarden.workers")).toEqual([{ pid: worker.pid }]);
    });

    test("sends it with only after(), and retries it from the cron route", async () => {
      const app = await startApp(store);
      const holds = async (query: string) => (await app.database.query(query)).length > 0;
      await app.signUp("Ada");
      await until(() => app.mails().length > 0);
      await app.signUp("Bob");
      await until(() => holds("select 1 from jobwarden.attempts where outcome = 'failed'"));
      await until(async () => !(await holds("select 1 from jobwarden.workers where state = 'live'")));
      await expect(app.jobwarden("status")).rejects.toThrow(/Only\s+runSoon/);

      expect((await app.cron("a guess")).status).toBe(401);
      await app.database.query("update jobwarden.jobs set run_at = created_at");
      expect(await (await app.cron(app.env.CRON_SECRET)).json()).toMatchObject({ succeeded: 1, problems: [] });
      await until(() => app.mails().length > 1);
      expect(app.mails()).toMatchObject([welcome("Ada"), welcome("Bob")]);
      await Promise.all([app.jobwarden("status"), app.jobwarden("doctor", "--strict")]);
      expect(app.received("/ping")).not.toEqual([]);
      expect(app.received("/alerts")).toEqual([]);
    });
  });
});

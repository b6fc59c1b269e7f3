import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { runCli, start, tempDir } from "../support/processes.js";

const configWith = (option = "") => `import { defineConfig, defineJob } from "jobwarden";
  export default defineConfig({ ${option} jobs: [defineJob({ name: "note", run() {} })] });`;
const appWith = (config: string) => `import { createWarden } from "jobwarden";
  import config from "${config}";
  const warden = createWarden({ ...config, logger: false });
  await warden.enqueue("note");
  await warden.close();`;
const elsewhere = "postgres://127.0.0.1:1/app";

function project(files: Record<string, string> = {}) {
  const root = tempDir();
  const all = {
    "jobwarden.config.mjs": configWith(),
    "app.mjs": appWith("./jobwarden.config.mjs"),
    "sub/x": "",
    ...files,
  };
  for (const [name, text] of Object.entries(all)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), text);
  }
  return {
    root,
    async node(script: string, { cwd = root, env = {} } = {}) {
      const app = start([join(root, script)], { cwd, env });
      return { ...(await app.exited), stderr: app.stderr() };
    },
    databases: (folder = root) => readdirSync(folder).filter((name) => name.endsWith(".db")),
  };
}

const refused = (text: string) => ({
  code: expect.toSatisfy((code) => code > 0),
  stderr: expect.stringContaining(text),
});

test("with no setting, the application and the worker meet in one file", async () => {
  const { root, node, databases } = project({
    ".env": `DATABASE_URL=${elsewhere}\n# JOBWARDEN_DATABASE_URL=${elsewhere}\n`,
  });
  expect(await node("app.mjs", { env: { NODE_ENV: undefined } })).toMatchObject({ code: 0 });
  expect((await runCli(["work", "--once", "--json"], { cwd: root })).json()).toMatchObject({ succeeded: 1 });
  expect(databases()).toEqual(["jobwarden.db"]);
});

test("a compiled config is run from its package's folder", async () => {
  const { node, databases } = project({
    "dist/jobwarden.config.js": configWith(),
    "dist/app.js": appWith("./jobwarden.config.js"),
  });
  expect(await node("dist/app.js")).toMatchObject({ code: 0 });
  expect(databases()).toEqual(["jobwarden.db"]);
});

test.each([
  ["the default", ""],
  ["a relative path", 'database: "sqlite:./jobs.db",'],
])("%s is refused outside the project's folder", async (_, option) => {
  const { root, node, databases } = project({ "jobwarden.config.mjs": configWith(option) });
  const [below, apart] = [join(root, "sub"), tempDir()];
  const config = ["--config", join(root, "jobwarden.config.mjs")];

  const ends = await Promise.all([
    node("app.mjs", { cwd: below }),
    node("app.mjs", { cwd: apart }),
    runCli(["work", "--once", ...config], { cwd: apart }),
    runCli(["status"], { cwd: below }),
  ]);

  for (const end of ends) expect(end).toMatchObject(refused(`Start it in ${root},`));
  expect([databases(below), databases(apart)]).toEqual([[], []]);
});

test("an application that imports the config of another package is refused", async () => {
  const jobs = project();
  const web = project({ "app.mjs": appWith(join(jobs.root, "jobwarden.config.mjs")) });
  expect(await web.node("app.mjs")).toMatchObject(refused(`Start it in ${jobs.root},`));
});

test("a path given to --database starts from the current folder", async () => {
  const { root, databases } = project();
  await runCli(["enqueue", "note", "--config", "../jobwarden.config.mjs", "--database", "sqlite:typed.db"], {
    cwd: join(root, "sub"),
  });
  expect(databases(join(root, "sub"))).toEqual(["typed.db"]);
});

test.each([
  [".env", "JOBWARDEN_DATABASE_URL", ""],
  [".env.local", "JOBWARDEN_DATABASE_URL", ""],
  [".env", "DATABASE_URL", "database: process.env.DATABASE_URL,"],
  [".env", "JOBS_URL", 'database: process.env.JOBS_URL ?? "sqlite:./dev.db",'],
])("an application that has not loaded %s with its %s is refused", async (file, name, option) => {
  const { node, databases } = project({
    [file]: `\ufeffexport ${name}="${elsewhere}"\r\n`,
    "jobwarden.config.mjs": configWith(option),
  });
  expect(await node("app.mjs")).toMatchObject(refused(`${file} sets ${name}`));
  expect(databases()).toEqual([]);
});

test("a worker is refused when the URL is in a file that only the application's framework loads", async () => {
  const { root } = project({ ".env.development": `JOBWARDEN_DATABASE_URL=${elsewhere}` });
  const worker = await runCli(["work", "--once"], { cwd: root, env: { NODE_ENV: undefined } });
  expect(worker).toMatchObject(refused(".env.development sets JOBWARDEN_DATABASE_URL"));
});

test.each(["staging", "production"])("with NODE_ENV=%s there is no default", async (NODE_ENV) => {
  const { root, node, databases } = project();
  const options = { cwd: root, env: { NODE_ENV } };
  for (const end of await Promise.all([node("app.mjs", options), runCli(["enqueue", "note"], options)])) {
    expect(end).toMatchObject(refused(`with NODE_ENV=${NODE_ENV} there is no fallback`));
  }
  expect(databases()).toEqual([]);
});

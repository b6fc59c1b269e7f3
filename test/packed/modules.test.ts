import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, inject, onTestFinished, test } from "vitest";
import { describePostgres, describeStores } from "../support/databases.js";
import { start } from "../support/processes.js";
import { until } from "../support/wait.js";
import { app, projectFolder, tool, writeFiles } from "./app.js";
import { repository, run } from "./run.js";

const packedFile = inject("packedFile");
const entries = ["jobwarden", "jobwarden/http", "jobwarden/adapters", "jobwarden/testing"];
const WITHOUT_REQUIRE_ESM = "--no-experimental-require-module";
const ownTool = (name: string) => join(repository, "node_modules/.bin", name);

test("publint finds nothing wrong with the packed file", async () => {
  await run(ownTool("publint"), ["run", packedFile, "--strict"], repository);
});

test("attw finds the types of every entry under every module resolution", async () => {
  await run(ownTool("attw"), [packedFile, "--no-definitely-typed"], repository);
});

test("import and require share one copy, and the CommonJS build has the same names", async () => {
  const cwd = projectFolder({
    "compare.cjs": `
      Promise.all(${JSON.stringify(entries)}.map(async (entry) => {
        const [required, imported] = [require(entry), await import(entry)];
        const names = Object.keys(imported);
        return { same: names.every((name) => required[name] === imported[name]), names, required: Object.keys(required).sort() };
      })).then((found) => console.log(JSON.stringify(found)));`,
  });

  const usual = JSON.parse(await run("node", ["compare.cjs"], cwd));
  const commonJs = JSON.parse(await run("node", [WITHOUT_REQUIRE_ESM, "compare.cjs"], cwd));

  expect(usual).toMatchObject(entries.map(() => ({ same: true })));
  expect(commonJs[0].same).toBe(false);
  for (const { names, required } of commonJs) expect(required).toEqual(names);
});

test.each([
  ["node16", "node16", "commonjs"],
  ["node16", "node16", "module"],
  ["bundler", "esnext", "module"],
  ["node10", "commonjs", "commonjs"],
])(
  "the types hold under the resolution %s, with the module %s in a package of type %s",
  async (resolution, module, type) => {
    const compilerOptions = {
      module,
      moduleResolution: resolution,
      target: "es2022",
      types: ["node"],
      strict: true,
      noEmit: true,
      ignoreDeprecations: "6.0",
    };
    const cwd = projectFolder({
      "package.json": JSON.stringify({ type }),
      "tsconfig.json": JSON.stringify({ compilerOptions }),
      "main.ts": `
      import { createWarden, defineJob } from "jobwarden";
      import { createHandler } from "jobwarden/http";
      import { z } from "zod";
      export * as adapters from "jobwarden/adapters";
      export * as testing from "jobwarden/testing";

      const job = defineJob({ name: "greet", input: z.object({ name: z.string() }) });
      const warden = createWarden({ jobs: [job] });
      createHandler(warden, { authorize: () => null });
      warden.enqueue(job, { name: "Ada" });
      // @ts-expect-error
      warden.enqueue(job, { name: 1 });`,
    });

    await run(tool("tsc"), [], cwd);
  },
);

describeStores("the installed library", (store) => {
  test("a process that only enqueues loads no command line or HTTP code, and exits without close", async () => {
    const { url, query } = await store.create();
    const cwd = projectFolder({
      "enqueue.mjs": `
        import { createWarden, defineJob } from "jobwarden";
        await createWarden().enqueue(defineJob({ name: "note" }), {});
        // A pool's idle timeout would end the process too, much later.
        setTimeout(() => process.exit(3), 10_000).unref();`,
    });

    await run("node", ["enqueue.mjs"], cwd, { JOBWARDEN_DATABASE_URL: url, NODE_V8_COVERAGE: join(cwd, "loaded") });

    const loaded: string[] = readdirSync(join(cwd, "loaded"))
      .flatMap((file) => JSON.parse(readFileSync(join(cwd, "loaded", file), "utf8")).result)
      .map((script) => script.url);
    const dist = join(app, "node_modules/jobwarden/dist");
    const scripts = readdirSync(dist, { recursive: true, encoding: "utf8" }).filter((file) => file.endsWith(".js"));
    const isLoaded = (text: string) => {
      const holders = scripts
        .map((file) => join(dist, file))
        .filter((file) => readFileSync(file, "utf8").includes(text));
      expect(holders, text).not.toEqual([]);
      return holders.some((file) => loaded.includes(pathToFileURL(file).href));
    };
    const parts = [
      "function createWarden",
      "function createApp",
      "function loadConfig",
      "function buildProgram",
      "pg-protocol ",
    ];
    expect(parts.filter(isLoaded)).toEqual(["function createWarden"]);
    expect(
      loaded.filter((each) => /node_modules\/(@?hono|commander|jiti|nodemailer|prom-client|zod)\//.test(each)),
    ).toEqual([]);
    expect(loaded.some((each) => each.includes("node_modules/pg/"))).toBe(store.kind === "postgres");
    expect(await query("select name from jobwarden.jobs")).toEqual([{ name: "note" }]);
  });

  test("Jest runs a job with no settings", async () => {
    const cwd = projectFolder({
      "package.json": "{}",
      "job.test.js": `
        const { createWarden, defineJob } = require("jobwarden");
        test("a job runs", async () => {
          ${entries.map((entry) => `require("${entry}");`).join("")}
          let run;
          const ran = new Promise((resolve) => (run = resolve));
          const job = defineJob({ name: "greet", run: (input) => run(input) });
          const warden = createWarden({ jobs: [job], logger: false });
          await warden.enqueue(job, { to: ["Ada"] });
          await warden.startWorker();
          expect(await ran).toEqual({ to: ["Ada"] });
          expect(await warden.metrics()).toContain("jobwarden_up 1");
          await warden.close();
        }, 60_000);`,
    });

    await run(tool("jest"), [], cwd, { JOBWARDEN_DATABASE_URL: (await store.create()).url });
  });
});

describePostgres("the installed library", (store) => {
  test("the CommonJS build runs an isolated job", async () => {
    const { url, query } = await store.create();
    const cwd = projectFolder({
      "config.cjs": `module.exports = { jobs: [require("jobwarden").defineJob({ name: "apart", isolation: "process", run() {} })] };`,
      "main.cjs": `
        const warden = require("jobwarden").createWarden(require("./config.cjs"));
        warden.enqueue("apart", {}).then(() => warden.startWorker({ configFile: "config.cjs" })).then(() => console.log("started"));`,
    });

    const worker = start([WITHOUT_REQUIRE_ESM, "main.cjs"], { cwd, env: { JOBWARDEN_DATABASE_URL: url } });

    await until(() => worker.stdout().includes("started"));
    await until(async () => (await query("select 1 from jobwarden.finished where state = 'succeeded'")).length > 0);
  });

  test("with no compiler it installs and works on PostgreSQL, and says what SQLite lacks", async () => {
    const cwd = mkdtempSync(join(tmpdir(), "jobwarden-no-compiler-"));
    onTestFinished(() => rmSync(cwd, { recursive: true, force: true }));
    writeFiles(cwd, { "package.json": "{}" });
    await run("npm", ["install", packedFile], cwd);
    const cli = (...args: string[]) => run("npx", ["jobwarden", ...args], cwd);

    await cli("migrate", "--database", (await store.create()).url);

    expect(existsSync(join(cwd, "node_modules/better-sqlite3"))).toBe(false);
    await expect(cli("migrate")).rejects.toThrow("SQLite needs the package better-sqlite3");
  });
});

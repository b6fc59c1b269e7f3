import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { runCli, spawnCli, tempDir } from "../support/processes.js";
import { until } from "../support/wait.js";

function projectWith(files: Record<string, string>): string {
  const cwd = tempDir();
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(cwd, path)), { recursive: true });
    writeFileSync(join(cwd, path), text);
  }
  return cwd;
}

test("the path aliases and the .env beside a config reach an isolated job", async () => {
  const cwd = projectWith({
    "web/tsconfig.json": '{ "extends": "./base.json", /* as editors write it */ }',
    "web/base.json": '{ "compilerOptions": { "paths": { "@/*": ["./src/*"] } } }',
    "web/.env": "GREETING=hello",
    "web/jobwarden.config.ts": 'import { greet } from "@/jobs"; export default { jobs: [greet] };',
    "web/src/lib/db.ts": 'import "server-only"; export const greeting: string = process.env.GREETING;',
    "web/src/jobs/index.ts": `
      import { writeFileSync } from "node:fs";
      import { defineJob } from "jobwarden";
      import { greeting } from "@/lib/db";
      export const greet = defineJob({ name: "greet", isolation: "process", run: () => writeFileSync("out", greeting) });`,
  });
  const config = ["--config", "web/jobwarden.config.ts"];

  expect(await runCli([...config, "enqueue", "greet"], { cwd })).toMatchObject({ code: 0, stderr: "" });
  spawnCli([...config, "work"], { cwd });

  await until(() => existsSync(join(cwd, "out")) && readFileSync(join(cwd, "out"), "utf8") === "hello");
});

test("a tsconfig.json that cannot be read fails only a config that needs it", async () => {
  const cwd = projectWith({
    "tsconfig.json": '{ "extends": "@tsconfig/absent" }',
    "plain.ts": "export default {};",
    "aliased.ts": 'export { default } from "@/plain";',
  });

  const [plain, aliased] = await Promise.all(
    ["plain.ts", "aliased.ts"].map((config) => runCli(["migrate", "--config", config], { cwd })),
  );

  expect(plain?.code).toBe(0);
  expect(aliased).toMatchObject({ code: 2, stderr: expect.stringMatching(/aliases\s+are\s+off.*@tsconfig\/absent/s) });
});

/** A JSX runtime that writes its own name into what it renders. */
function runtime(name: string): Record<string, string> {
  return {
    [`node_modules/${name}/package.json`]: '{ "exports": { "./jsx-runtime": "./jsx.js" } }',
    [`node_modules/${name}/jsx.js`]: `exports.jsx = exports.jsxs = (tag, { children }) => "${name}:" + tag + ":" + children;`,
  };
}

const printing = (from: string) => `import { text } from "${from}"; console.log(text); export default {};`;
const printed = async (cwd: string) => (await runCli(["migrate"], { cwd })).stdout.split("\n")[0];

test("JSX gets the automatic runtime that tsconfig.json names, also in an isolated job", async () => {
  const cwd = projectWith({
    ...runtime("react"),
    ...runtime("preact"),
    "tsconfig.json": '{ "compilerOptions": { "jsx": "preserve" } }',
    "mail.css": "p { margin: 0 }",
    "mail.tsx": '"use client"; import "./mail.css"; export const text: string = <p>hi</p>;',
    "jobwarden.config.ts": `
      import { defineJob } from "jobwarden";
      import { text } from "./mail.js";
      const same = <T>(value: T) => <T>value;
      console.log(same(text));
      export default { jobs: [defineJob({ name: "mail", isolation: "process", run: () => text })] };`,
  });
  expect(await printed(cwd)).toBe("react:p:hi");

  writeFileSync(join(cwd, "tsconfig.json"), '{ "compilerOptions": { "jsxImportSource": "preact" } }');
  const { id } = (await runCli(["enqueue", "mail", "--json"], { cwd })).json();
  await runCli(["work", "--once"], { cwd });

  expect((await runCli(["jobs", "show", id, "--json"], { cwd })).json().result).toBe("preact:p:hi");
});

test("jsconfig.json gives aliases as people save it, to imports and to require", async () => {
  const cwd = projectWith({
    ...runtime("react"),
    "jsconfig.json": '\uFEFF{\r\n // ours\r\n "extends": ["shared", "./config/paths",], "$schema": "https://x/*,}", }',
    "node_modules/shared/tsconfig.json": '{ "compilerOptions": { "baseUrl": "../.." } }',
    "config/paths.json":
      '{ "compilerOptions": { "paths": { "@/*": ["absent/*", "src/*"], "@/mails/*": ["mails/*"], } } }',
    "jobwarden.config.js": printing("@/text"),
    "src/text.js": `import { Mail } from "@/mails/welcome"; import name from "lib/name.cjs";
      export const text = <b>{Mail(name) + (await import("@/end")).end}</b>;`,
    "src/end/index.js": 'export const end = "!";',
    "mails/welcome.jsx": "export const Mail = (name) => <p>{name}</p>;",
    "lib/name.cjs": 'module.exports = require("@/name.json");',
    "src/name.json": '["Ada"]',
  });

  expect(await printed(cwd)).toBe("react:b:react:p:Ada!");
});

test("an import that only a bundler understands is named, with a way out", async () => {
  const cwd = projectWith({ "jobwarden.config.ts": printing("./logo.png"), "logo.png": "" });

  expect((await runCli(["migrate"], { cwd })).stderr).toMatch(/logo\.png.*Only a bundler/s);
});

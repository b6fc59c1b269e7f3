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

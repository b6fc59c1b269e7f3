import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { describePostgres } from "../support/databases.js";
import { until } from "../support/wait.js";
import { app, projectFolder } from "./app.js";
import { run, userEnv } from "./run.js";

// The tools are installed without their scripts, so the program is still in its platform's package.
const [platform = ""] = readdirSync(join(app, "node_modules/@oven")).sort((a, b) => a.length - b.length);
const bun = join(app, "node_modules/@oven", platform, "bin/bun");
const cli = join(app, "node_modules/jobwarden/dist/cli/main.js");

const files = {
  "tsconfig.json": '{ "compilerOptions": { "jsx": "preserve", "paths": { "@/*": ["./*"] } } }',
  "mail.tsx": 'import "server-only"; export const mail = <p>Hello</p>;',
  "jobwarden.config.ts": `
    import { existsSync } from "node:fs";
    import { defineJob, PermanentError, standardError } from "jobwarden";
    import { mail } from "@/mail";
    const greet = (_, ctx) => ctx.step("greet", () => mail.props.children + " from " + typeof Bun);
    export default {
      workerTimeout: "2s",
      checkEvery: "100ms",
      alerts: { channels: { log: standardError() }, groupWait: "100ms" },
      jobs: [
        defineJob({ name: "greet", run: greet }),
        defineJob({ name: "isolated", isolation: "process", run: greet }),
        defineJob({ name: "hog", isolation: "process", maxMemory: "256MB", retry: { maxAttempts: 1 }, async run() {
          const kept = Buffer.alloc(400 * 2 ** 20, 1);
          await new Promise((resolve) => setTimeout(resolve, 60_000));
          return kept.length;
        } }),
        defineJob({ name: "block", run() { while (!existsSync("go")); } }),
        defineJob({ name: "fail", run() { throw new PermanentError("No."); } }),
      ],
    };`,
};

describePostgres("Bun", (store) => {
  test("runs a worker that does jobs, alerts, keeps its lease through a blocked loop, and stops in order", async () => {
    const { url, query } = await store.create();
    const cwd = projectFolder(files);
    const env = { JOBWARDEN_DATABASE_URL: url, DO_NOT_TRACK: "1" };
    const command = async (...args: string[]) => JSON.parse(await run(bun, [cli, ...args, "--json"], cwd, env));
    const worker = spawn(bun, [cli, "work"], { cwd, env: { ...userEnv, ...env } });
    onTestFinished(() => void worker.kill("SIGKILL"));
    let output = "";
    for (const stream of [worker.stdout, worker.stderr]) stream.on("data", (text) => (output += text));
    const ended = async (name: string) => {
      const { id } = await command("enqueue", name);
      await until(async () => (await query(`select 1 from jobwarden.finished where id = ${Number(id)}`)).length > 0);
      return command("jobs", "show", id);
    };

    expect(await ended("greet")).toMatchObject({ state: "succeeded", result: "Hello from object" });
    expect(await ended("isolated")).toMatchObject({ state: "succeeded", result: "Hello from object" });
    expect(await ended("hog")).toMatchObject({ attempts: [{ error: { type: "OutOfMemory" } }] });
    expect(await ended("fail")).toMatchObject({ state: "dead" });
    await until(() => /jobwarden \w+ \(.*fail/.test(output));

    const blocked = ended("block");
    await until(
      async () => (await query("select 1 from jobwarden.workers where blocked_since is not null")).length > 0,
    );
    writeFileSync(join(cwd, "go"), "");
    expect(await blocked).toMatchObject({ state: "succeeded", attempts: [{}] });

    worker.kill("SIGTERM");
    expect(await once(worker, "exit")).toEqual([0, null]);
  });
});

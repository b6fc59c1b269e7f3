import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { defineJob } from "../../src/index.js";
import { libraryUrl, packageDir, spawnNode } from "../support/processes.js";
import { createProject } from "./project.js";

async function projectWithManyJobs() {
  const project = createProject();
  await project.library().enqueueMany(defineJob({ name: "note" }), Array(10_000).fill({ text: "some text" }));
  return project;
}

/** Runs a command whose standard output passes for a terminal. */
async function runOnTerminal(args: string[], columns: number, cwd: string, env: Record<string, string> = {}) {
  const script = `Object.assign(process.stdout, { isTTY: true, columns: ${columns} });
    process.argv.push(...${JSON.stringify(args)});
    await import("${new URL("cli/main.js", libraryUrl)}");`;
  const cli = spawnNode(script, { cwd, env: { TERM: "xterm", ...env } });
  await cli.exited;
  return cli.stdout();
}

test("a long list comes through a pipe whole, and a shortened one says so", async () => {
  const { run, json } = await projectWithManyJobs();

  expect(await json("jobs", "list", "--limit", "10000")).toHaveLength(10_000);
  const shortened = await run("jobs", "list", "--json");
  expect([shortened.json().length, shortened.stderr]).toEqual([100, expect.stringContaining("--limit")]);
});

test("a reader that stops early causes no error", async () => {
  const { cwd } = (await projectWithManyJobs()).options;
  const args = [
    join(packageDir, "dist/cli/main.js"),
    "jobs",
    "list",
    "--limit=10000",
    "--database=sqlite:jobwarden.db",
  ];
  const cli = spawn(process.execPath, args, { cwd });
  cli.stdout.once("data", () => cli.stdout.destroy());

  const [stderr, [code]] = await Promise.all([text(cli.stderr), once(cli, "close")]);

  expect([code, stderr]).toEqual([0, ""]);
});

test("a job's control characters never reach the terminal", async () => {
  const { enqueue, startWorker, untilState, run } = createProject();
  const message = "red \x1b[31m bell \x07 csi \x9b2J reversed \u202e";
  const id = await enqueue("fail", { message }, "--ref", `note=${message}`, "--key", message);
  await startWorker();
  expect((await untilState(id, "dead")).input).toEqual({ message });

  for (const command of [`jobs show ${id}`, `jobs show ${id} --json`, "jobs list", "dead list", `why ${id}`]) {
    const { stdout } = await run(...command.split(" "));
    expect(stdout).toContain("bell");
    expect(stdout.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\u202e]/u);
  }
});

test("a table is coloured and fitted only on a terminal", async () => {
  const { add, run, options } = createProject();
  for (const account of ["a".repeat(200), "日本".repeat(50)]) await add("greet", { account }, { refs: { account } });

  const fitted = await runOnTerminal(["jobs", "list"], 70, options.cwd, { NO_COLOR: "1" });

  const widths = fitted.split("\n").map((line) => line.replace(/[日本]/g, "xx").length);
  expect(Math.max(...widths)).toBe(70);
  expect(fitted).not.toContain("\x1b");
  expect(await runOnTerminal(["jobs", "list"], 70, options.cwd)).toContain("\x1b[");
  expect((await run("jobs", "list")).stdout).toContain("a".repeat(200));
});

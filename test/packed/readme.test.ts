import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { inject, test } from "vitest";
import { freePort } from "../../scripts/programs.js";
import { until } from "../support/wait.js";
import { builtSqlite, repository, run, userEnv } from "./run.js";

const [, firstBlock = ""] = /```sh\n(.*?)```/s.exec(readFileSync(join(repository, "README.md"), "utf8")) ?? [];

test.concurrent.for([
  ["the packed file", inject("packedFile")],
  ["a git URL", inject("gitUrl")],
])("the README's commands run a job and a drill, from %s", async ([, source], { expect, onTestFinished }) => {
  const cwd = mkdtempSync(join(tmpdir(), "jobwarden-readme-"));
  onTestFinished(() => rmSync(cwd, { recursive: true, force: true, maxRetries: 3 }));
  const [install = "", ...rest] = firstBlock.replaceAll("4010", String(await freePort())).split("\n");

  await run("bash", ["-c", install.replace("PACKAGE", `'${source}'`)], cwd);
  symlinkSync(builtSqlite, join(cwd, "node_modules/better-sqlite3"));
  // In a process group of its own, so that what it leaves in the background can be ended.
  const shell = spawn("bash", ["-e", "-c", rest.join("\n")], { cwd, env: userEnv, detached: true });
  const closed = once(shell, "close");
  let output = "";
  for (const stream of [shell.stdout, shell.stderr]) {
    stream.on("data", (text) => {
      output += text;
    });
  }
  onTestFinished(async () => {
    process.kill(-Number(shell.pid), "SIGKILL");
    await closed;
  });
  const [status] = await once(shell, "exit");

  expect(status, output).toBe(0);
  await until(() => output.includes("The auth drill passed."));
  expect(output).toContain('/hook "hello"');
  const alerts = [...output.matchAll(/^\/alerts (.*)$/gm)].map(([, body = ""]) => JSON.parse(body));
  expect(alerts.map(({ type, data }) => [type, data.drill])).toEqual([
    ["incident.opened", true],
    ["incident.resolved", true],
  ]);
  const jobs = JSON.parse(await run("npx", ["jobwarden", "jobs", "list", "--json"], cwd));
  expect(jobs).toMatchObject([{ name: "deliver-webhook", state: "succeeded" }]);
});

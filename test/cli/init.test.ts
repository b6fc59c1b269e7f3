import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readEnvFile } from "../../src/cli/input/files.js";
import { runCli, spawnCli, tempDir } from "../support/processes.js";
import { startHttp } from "../support/servers.js";
import { until } from "../support/wait.js";

test.each([
  ["in an ES module project", []],
  ["with no package.json and no zod", ["package.json", "node_modules/zod"]],
])("the starter delivers a webhook %s", async (_, absent) => {
  const cwd = tempDir();
  for (const path of absent) rmSync(join(cwd, path));
  const receiver = await startHttp();
  expect((await runCli(["init"], { cwd })).code).toBe(0);

  await runCli(["enqueue", "deliver-webhook", JSON.stringify({ url: receiver.url, body: { n: 1 } })], { cwd });
  spawnCli(["work"], { cwd });

  const request = await until(() => receiver.requests[0]);
  expect(request).toMatchObject({ method: "POST", json: { n: 1 }, headers: { "idempotency-key": expect.any(String) } });
});

test("the starter's job fails when the receiver has moved, and is not repeated without its body", async () => {
  const cwd = tempDir();
  const receiver = await startHttp(({ path }) => (path === "/" ? { status: 301, headers: { location: "/new" } } : {}));
  await runCli(["init"], { cwd });

  await runCli(["enqueue", "deliver-webhook", JSON.stringify({ url: receiver.url, body: "paid" })], { cwd });
  await runCli(["work", "--once"], { cwd });

  const job = (await runCli(["jobs", "show", "1", "--json"], { cwd })).json();
  expect(job).toMatchObject({ state: "dead", attempts: [{ error: { code: "HTTP 301" } }] });
  expect(receiver.requests.map(({ method }) => method)).toEqual(["POST"]);
});

test("the key is private and kept out of git, and the next commands name no outside host", async () => {
  const cwd = tempDir();
  const { stdout } = await runCli(["init"], { cwd });

  const key = readEnvFile(join(cwd, ".env")).get("JOBWARDEN_KEY") ?? "";
  expect(Buffer.from(key, "base64")).toHaveLength(32);
  expect(statSync(join(cwd, ".env")).mode & 0o777).toBe(0o600);
  expect(readFileSync(join(cwd, ".gitignore"), "utf8")).toMatch(/^\.env\njobwarden\.db\*\n/);
  expect(stdout).not.toContain(key);
  expect(stdout.match(/https?:\/\/[\w.]+/g)).toEqual(["http://127.0.0.1"]);
});

test("a second init changes nothing", async () => {
  const cwd = tempDir();
  const { files } = (await runCli(["init", "--json"], { cwd })).json();
  const contents = () => files.map(({ path }: { path: string }) => readFileSync(join(cwd, path), "utf8"));
  const before = contents();

  const again = (await runCli(["init", "--json"], { cwd })).json();

  expect(again.files.map(({ action }: { action: string }) => action)).toEqual(["kept", "kept", "kept"]);
  expect(contents()).toEqual(before);
});

test("existing files keep their content and their encoding", async () => {
  const cwd = tempDir();
  writeFileSync(join(cwd, ".env"), Buffer.from("\ufeffA=1\r\nB=2", "utf16le"));
  writeFileSync(join(cwd, ".gitignore"), "/node_modules\n.env");
  writeFileSync(join(cwd, "jobwarden.config.cjs"), "module.exports = {};");

  await runCli(["init"], { cwd });

  expect(Object.fromEntries(readEnvFile(join(cwd, ".env")))).toEqual({
    A: "1",
    B: "2",
    JOBWARDEN_KEY: expect.any(String),
  });
  expect(readFileSync(join(cwd, ".gitignore"), "utf8")).toBe("/node_modules\n.env\njobwarden.db*\n");
  expect(existsSync(join(cwd, "jobwarden.config.ts"))).toBe(false);
});

test("when one file cannot be written, none is", async () => {
  const cwd = tempDir();
  writeFileSync(join(cwd, "jobs"), "a file where the folder belongs");
  writeFileSync(join(cwd, ".gitignore"), "dist\n");
  const before = readdirSync(cwd);

  const { code, stderr } = await runCli(["init"], { cwd });

  expect([code, stderr]).toEqual([1, expect.stringContaining("jobs/deliver-webhook.ts cannot be written")]);
  expect(readdirSync(cwd)).toEqual(before);
  expect(readFileSync(join(cwd, ".gitignore"), "utf8")).toBe("dist\n");
});

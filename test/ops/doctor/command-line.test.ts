import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { configText, createProject } from "../../cli/project.js";

test("doctor prints each finding with its fix, and exits with 1 for an error or when strict", async () => {
  const project = createProject();
  const [lenient, strict] = await Promise.all([project.run("doctor"), project.run("doctor", "--strict", "--json")]);
  expect(lenient.code).toBe(0);
  expect(lenient.stdout).toMatch(/warning {2}There is no alert channel.*\n +Fix: Add one/);
  expect([strict.code, strict.json().ok]).toEqual([1, false]);
  expect(existsSync(join(project.options.cwd, "jobwarden.db"))).toBe(false);

  project.write(
    "jobwarden.config.mjs",
    configText({ more: 'defineJob({ name: "x", env: ["NO_SUCH_URL"], run() {} })' }),
  );
  expect(await project.run("doctor")).toMatchObject({ code: 1, stdout: expect.stringMatching(/^error +NO_SUCH_URL/) });
});

test("an export saved by Windows is checked and applied", async () => {
  const project = createProject();
  await project.run("limit", "notes", "2");
  const { stdout } = await project.run("export");
  project.write("setup.json", Buffer.from(`\ufeff${stdout.replaceAll("\n", "\r\n")}`, "utf16le"));
  await project.run("limit", "notes", "7");

  const differs = await project.run("export", "--check", "setup.json");
  expect(differs.code).toBe(1);
  expect(differs.stdout).toContain("  - queue notes: 2\n  + queue notes: 7\n");
  expect((await project.run("export", "--apply", "setup.json")).stdout).toContain(
    "Restored the override of queue notes.",
  );
  expect(await project.run("export", "--check", "setup.json")).toMatchObject({ code: 0 });
});

test("a file that is cut short or empty is refused, and so is --dry-run alone", async () => {
  const project = createProject();
  project.write("cut.json", '{\n  "format": "jobwarden-setup/1",\n');
  project.write("empty.json", "");
  const runs = [["--apply", "cut.json"], ["--check", "empty.json"], ["--dry-run"]];
  expect(await Promise.all(runs.map((flags) => project.run("export", ...flags)))).toMatchObject([
    { code: 2, stderr: expect.stringContaining("cut.json, line 2") },
    { code: 2, stderr: expect.stringContaining("empty.json is empty") },
    { code: 2, stderr: expect.stringContaining("go with --apply") },
  ]);
});

test("in production without a key, doctor reports an error, a switch works and no worker starts", async () => {
  const config = configText({ more: 'defineJob({ name: "x", secrets: ["token"], run() {} })' });
  const project = createProject({ config: config.replace("checkEvery:", 'environment: "production", checkEvery:') });
  const refusal = expect.stringContaining("declares secrets");
  expect(await project.run("doctor")).toMatchObject({ code: 1, stdout: refusal });
  expect(await project.run("limit", "notes", "2")).toMatchObject({ code: 0 });
  expect(await Promise.all([project.run("enqueue", "x", "{}"), project.run("work")])).toMatchObject([
    { code: 2, stderr: refusal },
    { code: 2, stderr: refusal },
  ]);
  const silence = await project.run("incidents", "silence", "--subject", "notez", "--for", "1h", "--reason", "test");
  expect(silence).toMatchObject({ code: 0, stderr: expect.stringContaining('named "notez"') });
});

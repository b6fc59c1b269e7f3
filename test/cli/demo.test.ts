import { existsSync, mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { describePostgres } from "../support/databases.js";
import { runCli } from "../support/processes.js";
import { createProject } from "./project.js";

test("the demo shows the real alerts, passes its checks and leaves nothing behind", async () => {
  const { cwd } = createProject({ config: "throw new Error('broken');" }).options;
  const scratch = join(cwd, "scratch");
  mkdirSync(scratch);

  const { code, stdout } = await runCli(["demo"], {
    cwd,
    env: { TMPDIR: scratch, JOBWARDEN_DATABASE_URL: "sqlite:own.db" },
  });

  expect([code, stdout]).toEqual([
    0,
    expect.stringMatching(
      /ALERT .*12 dead letters[\s\S]*RESOLVED[\s\S]*stuck at "Export to PDF"[\s\S]*All \d+ checks passed/,
    ),
  ]);
  expect(readdirSync(scratch)).toEqual([]);
  expect(existsSync(join(cwd, "own.db"))).toBe(false);
});

test("the demo stays out of a database that an application uses", async () => {
  const { enqueue, run } = createProject();
  await enqueue("note", {});

  const { code, stderr } = await run("demo", "--database", "sqlite:jobwarden.db");

  expect([code, stderr]).toEqual([2, expect.stringContaining("already has jobs")]);
});

describePostgres("the demo", (store) => {
  test("plays twice on one database", async () => {
    const args = ["demo", "--json", "--database", (await store.create()).url];

    expect((await runCli(args)).json().ok).toBe(true);
    expect((await runCli(args)).json().ok).toBe(true);
  });
});

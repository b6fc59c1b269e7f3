import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runCli } from "../support/processes.js";
import { createProject } from "./project.js";

test.each<[string[], RegExp]>([
  [["stauts"], /unknown command 'stauts'.*Did you mean .*status/],
  [["status", "--databse=postgres://app:hunter2@127.0.0.1/app"], /unknown option/],
  [["status", "--database", "mysql://app:hunter2@127.0.0.1/app"], /"mysql:", which jobwarden does not support/],
  [["status", "--database", ""], /--database is empty/],
  [["status", "--config", "absent.ts"], /no config at absent\.ts/],
  [["enqueue", "gret", "{}"], /no job named "gret"\. Did you mean "greet"/],
  [["enqueue", "greet", '{"account":1}'], /not valid.*account/],
  [["enqueue", "greet", "{account:hunter2}"], /line 1, column 2: .*double quotes/],
  [["enqueue", "greet", "jobs.jsonl"], /--file jobs\.jsonl/],
  [["enqueue", "note", "{}", "--file", "-"], /not both/],
  [["enqueue", "note", "--file", "absent.jsonl"], /absent\.jsonl cannot be read: there is no such file/],
  [["enqueue", "note", "--delay", "5"], /--delay is "5", which is ambiguous/],
  [["enqueue", "note", "--run-at", "03/04/2027"], /--run-at .*ambiguous/],
  [["enqueue", "note", "--delay", "1s", "--run-at", "2h"], /cannot be used with/],
  [["enqueue", "note", "--priority", "1.5"], /--priority must be a whole number/],
  [["enqueue", "note", "--ref", "acme"], /--ref needs a name and a value/],
  [["enqueue", "note", "--on-duplicate", "replace"], /without a key/],
  [["work", "--concurrency", "0"], /--concurrency must be a whole number/],
  [["work", "--watch", "--once"], /cannot be used with/],
  [["work", "--queue", "ntoes"], /"ntoes"/],
  [["jobs", "list", "--state", "runing"], /Did you mean "running"/],
  [["jobs", "cancel"], /Say which jobs to cancel/],
  [["dead", "requeue"], /Say which dead letters to requeue/],
  [["jobs", "list", "--name", "gret"], /Did you mean "greet"/],
  [["dead", "list", "--name", "gret"], /Did you mean "greet"/],
  [["dead", "requeue", "--name", "gret"], /Did you mean "greet"/],
  [["dead", "dismiss", "--name", "gret"], /Did you mean "greet"/],
  [["dead", "dismiss", "1", "--all"], /Leave out either/],
])("%j is refused in one line with status 2", async (args, message) => {
  const { code, stdout, stderr } = await createProject().run(...args);

  expect([code, stdout, stderr]).toEqual([2, "", expect.stringMatching(message)]);
  expect(stderr).toMatch(/^error: (?!.*hunter2).*\n$/);
});

test("work says how to get a config when there is none", async () => {
  expect(await runCli(["work"])).toMatchObject({ code: 2, stderr: expect.stringContaining("jobwarden init") });
});

test.each(["status", "work"])("%s names a file that is no database, and leaves it as it is", async (command) => {
  const { run, write, options } = createProject({ database: "sqlite:notes.txt" });
  write("notes.txt", "These are notes. ".repeat(100));

  const { code, stderr } = await run(command);

  expect([code, stderr]).toEqual([2, expect.stringMatching(/^error: .*notes\.txt.*\n$/)]);
  expect(readFileSync(join(options.cwd, "notes.txt"), "utf8")).toBe("These are notes. ".repeat(100));
});

test("help and the version are no wrong use, but a missing command is", async () => {
  expect(await runCli(["dead", "requeue", "--help"])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("Examples:"),
  });
  expect(await runCli(["--version"])).toMatchObject({ code: 0, stdout: expect.stringMatching(/^\d+\.\d+\.\d+\n$/) });
  expect(await runCli(["jobs"])).toMatchObject({ code: 2, stderr: expect.stringContaining("Usage:") });
});

import { expect, test } from "vitest";
import { describeStores } from "../support/databases.js";
import { runCli } from "../support/processes.js";
import { createProject } from "./project.js";

describeStores("enqueue", (store) => {
  test("one job is stored with its options", async () => {
    const { enqueue, library } = createProject({ database: (await store.create()).url });

    const id = await enqueue(
      "greet",
      { account: "acme" },
      "--key",
      "k",
      "--priority",
      "-5",
      "--ref",
      "q=a=b",
      "--delay",
      "1h",
    );

    const job = await library().getJob(id);
    expect(job).toMatchObject({
      input: { account: "acme" },
      key: "k",
      priority: -5,
      refs: { account: "acme", q: "a=b" },
    });
    expect(Date.parse(job.runAt) - Date.parse(job.createdAt)).toBeCloseTo(3_600_000, -3);
  });

  test("a file with one invalid input enqueues nothing and names its line", async () => {
    const { run, library, write } = createProject({ database: (await store.create()).url });
    write("my jobs.JSON", '{"account":"a"}\r\n\r\n{"account":2}\r\n{"account":"c"}\r\n');

    const { code, stderr } = await run("enqueue", "greet", "--file", "my jobs.JSON");

    expect([code, stderr]).toEqual([
      2,
      expect.stringMatching(/my jobs\.JSON, line 3: .*account.*Nothing was enqueued/),
    ]);
    expect(await library().jobs.list()).toEqual([]);
  });

  // Reading a format and storing its jobs are apart, so each store takes one format.
  const [formatName, format] =
    store.kind === "sqlite"
      ? ["JSON Lines", (rows: string[]) => rows.join("\n")]
      : ["an array", (rows: string[]) => `[${rows.join(",")}]`];
  test(`${formatName} larger than the heap is enqueued, and every id is printed`, { timeout: 180_000 }, async () => {
    const database = await store.create();
    const { options } = createProject({ database: database.url });
    const text = "some words ".repeat(300);
    const input = format(Array.from({ length: 25_000 }, (_, n) => JSON.stringify({ n, text })));
    const env = { ...options.env, NODE_OPTIONS: "--max-old-space-size=72" };

    const run = await runCli(["enqueue", "note", "--file", "-", "--json"], { ...options, env, input });

    const rows = await database.query("select id from jobwarden.jobs order by id");
    expect(rows).toHaveLength(25_000);
    expect(run.json()).toEqual(rows.map(({ id }) => ({ id: String(id), created: true })));
  });

  test("a fault on the last line of a long file enqueues nothing", async () => {
    const { run, library, write } = createProject({ database: (await store.create()).url });
    write("a.jsonl", `${'{"account":"a"}\n'.repeat(5_000)}{"account":2}`);

    const { code, stdout, stderr } = await run("enqueue", "greet", "--file", "a.jsonl", "--json");

    expect([code, stdout, stderr]).toEqual([2, "", expect.stringContaining("a.jsonl, line 5001: ")]);
    expect(await library().jobs.list()).toEqual([]);
  });
});

test("standard input is read like a file, and the ids come in its order", async () => {
  const { options, library } = createProject();
  const input = Buffer.from('\ufeff[{"account":"Zoë"},{"account":"b"}]', "utf16le");

  const results = (await runCli(["enqueue", "greet", "--file", "-", "--json"], { ...options, input })).json();

  expect(results).toEqual(Array(2).fill({ id: expect.any(String), created: true }));
  expect((await library().getJob(results[0].id)).input).toEqual({ account: "Zoë" });
});

test("an empty file enqueues nothing and says so", async () => {
  const { run, json } = createProject();

  const { code, stdout } = await run("enqueue", "note", "--file", "-");

  expect([code, stdout]).toEqual([0, expect.stringContaining("holds no inputs")]);
  expect(await json("enqueue", "note", "--file", "-")).toEqual([]);
});

test("a taken key keeps the first input unless it is to be replaced", async () => {
  const { enqueue, run, library } = createProject();
  const id = await enqueue("note", 1, "--key", "k");

  expect((await run("enqueue", "note", "2", "--key", "k")).stdout).toContain(`Job ${id} already has this key`);
  expect(await library().jobs.list()).toMatchObject([{ input: 1 }]);
  await enqueue("note", 3, "--key", "k", "--on-duplicate", "replace");
  expect(await library().jobs.list()).toMatchObject([{ input: 3 }]);
});

test("the jobs of a file take their keys from a field, never from one --key", async () => {
  const { run, write } = createProject();
  write("a.jsonl", '{"e":{"id":1}}\n{"e":{"id":"b"}}\n{"e":{"id":1}}');
  const enqueue = (...flags: string[]) => run("enqueue", "note", "--file", "a.jsonl", ...flags);

  expect(await enqueue("--key", "k")).toMatchObject({ code: 2, stderr: expect.stringContaining("--key-field") });
  expect(await enqueue("--key-field", "id")).toMatchObject({ code: 2, stderr: expect.stringContaining("line 1") });
  expect((await enqueue("--key-field", "e.id")).stdout).toBe(
    "Enqueued 2 note jobs. 1 had a key that was already taken.\n",
  );
});

test("a time without a zone is local, and the zone is shown", async () => {
  const { options, library, run } = createProject();
  const env = { TZ: "Europe/Berlin" };

  const { stdout } = await runCli(["enqueue", "note", "--run-at", "2099-12-25 09:00"], { cwd: options.cwd, env });

  expect(stdout).toContain("2099-12-25 09:00:00 (Europe/Berlin)");
  expect(await library().jobs.list()).toMatchObject([{ runAt: "2099-12-25T08:00:00.000Z" }]);
  expect((await run("enqueue", "note", "--run-at", "2h")).stdout).toContain("to run in 2 h");
});

test("with no config, only a published job without a schema can be enqueued", async () => {
  const { startWorker, options } = createProject();
  await startWorker();
  const database = ["--database", `sqlite:${options.cwd}/jobwarden.db`];

  expect((await runCli(["enqueue", "note", ...database])).code).toBe(0);
  expect(await runCli(["enqueue", "greet", ...database])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("config"),
  });
});

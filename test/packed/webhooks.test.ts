import { execFile } from "node:child_process";
import { cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import type { Status } from "../../src/admin/inspect/status-view.js";
import type { JobView } from "../../src/engine/job/job-view.js";
import { describeStores } from "../support/databases.js";
import { start } from "../support/processes.js";
import { until } from "../support/wait.js";
import { app, projectFolder } from "./app.js";

const WEBHOOKS = 10_000;
const REFUSED = 40;
const timeout = 300_000;
const example = fileURLToPath(new URL("../../examples/webhooks", import.meta.url));

interface ReceiverRecord {
  id: string;
  calls: number;
  keys: string[];
  accepted: number;
  refused: number;
}

/** An empty folder of the application, and the installed command line run in it. */
function emptyProject(database: string) {
  const cwd = projectFolder();
  const spawn = (...args: string[]) =>
    start([join(app, "node_modules/.bin/jobwarden"), ...args], { cwd, env: { JOBWARDEN_DATABASE_URL: database } });
  const json = async (...args: string[]) => {
    const cli = spawn(...args, "--json");
    await cli.exited;
    if (cli.stdout() === "") throw new Error(`"jobwarden ${args.join(" ")}" printed no result: ${cli.stderr()}`);
    return JSON.parse(cli.stdout());
  };
  return { cwd, spawn, json };
}

type Project = ReturnType<typeof emptyProject>;

/** Starts the example's receiver, and enqueues the example's file for it. */
async function enqueueWebhooks({ cwd, json }: Project) {
  const receiver = start([join(example, "receiver.mjs"), "0"], { cwd });
  const url = await until(() => /http\S+/.exec(receiver.stdout())?.[0]);
  const maker = start([join(example, "make-webhooks.mjs"), String(WEBHOOKS), `${url}/hooks`], { cwd });
  await maker.exited;
  writeFileSync(join(cwd, "webhooks.jsonl"), maker.stdout());
  expect(await json("enqueue", "deliver-webhook", "--file", "webhooks.jsonl")).toHaveLength(WEBHOOKS);

  const records = async () => (await (await fetch(`${url}/records`)).json()) as ReceiverRecord[];
  const untilDelivered = (count: number) =>
    until(async () => ((await (await fetch(`${url}/summary`)).json()) as { delivered: number }).delivered >= count, {
      timeout,
    });
  return { records, untilDelivered };
}

/** Waits for the queue to empty, then compares the receiver's own records with the database. */
async function expectEveryWebhookAccountedFor(
  { json }: Project,
  receiver: Awaited<ReturnType<typeof enqueueWebhooks>>,
) {
  await receiver.untilDelivered(WEBHOOKS - REFUSED);
  await until(
    async () => ((await json("status")) as Status).queues.every(({ waiting, running }) => waiting + running === 0),
    {
      timeout,
    },
  );
  const records = await receiver.records();
  const refused = records.filter((record) => record.refused > 0).map(({ id }) => id);
  const jobs: JobView[] = await json("jobs", "list", "--limit", "20000");
  const eventOf = ({ input }: JobView) => (input as { body: { id: string } }).body.id;

  expect(records).toHaveLength(WEBHOOKS);
  expect(refused).toHaveLength(REFUSED);
  expect(records.filter(({ accepted }) => accepted === 0).map(({ id }) => id)).toEqual(refused);
  expect((await json("dead", "list")).map(eventOf).sort()).toEqual(refused.sort());
  expect(jobs.filter(({ state }) => state === "succeeded")).toHaveLength(WEBHOOKS - REFUSED);
  // One idempotency key for each event, and no two events with the same.
  expect(records.filter(({ keys }) => keys.length !== 1)).toEqual([]);
  expect(new Set(records.flatMap(({ keys }) => keys)).size).toBe(WEBHOOKS);
  return { records, attempts: jobs.flatMap(({ attempts }) => attempts) };
}

test("the installed command runs by itself", async () => {
  const { stdout } = await promisify(execFile)(join(app, "node_modules/.bin/jobwarden"), ["--version"]);

  expect(stdout).toMatch(/^\d+\.\d+\.\d+\n$/);
});

describeStores("the packed package", (store) => {
  test("after init, one worker delivers 10,000 webhooks to a flaky receiver", { timeout }, async () => {
    const project = emptyProject((await store.create()).url);
    await project.json("init");
    const receiver = await enqueueWebhooks(project);

    const worker = project.spawn("work");

    const { records, attempts } = await expectEveryWebhookAccountedFor(project, receiver);
    expect(attempts.length).toBeGreaterThan(WEBHOOKS);
    expect(records.filter(({ refused }) => refused > 1)).toEqual([]);
    worker.kill("SIGTERM");
    expect((await worker.exited).code).toBe(0);
  });

  test("the example loses no webhook when one of two workers is killed halfway", { timeout }, async () => {
    const project = emptyProject((await store.create()).url);
    cpSync(example, project.cwd, { recursive: true });
    const receiver = await enqueueWebhooks(project);
    const [victim, survivor] = [
      project.spawn("work", "--concurrency", "20"),
      project.spawn("work", "--concurrency", "20"),
    ];

    await receiver.untilDelivered(WEBHOOKS / 2);
    victim.kill("SIGKILL");

    const { attempts } = await expectEveryWebhookAccountedFor(project, receiver);
    expect(attempts.filter(({ outcome }) => outcome === "lost").length).toBeGreaterThan(0);
    // On a slow machine the alert about the first refusals goes out before the kill, from either worker.
    await until(() => /ALERT.*dead letter/s.test(victim.stderr() + survivor.stderr()));
  });

  test("a mail outage raises one alert and is recovered, in under a minute", async () => {
    const { url } = await store.create();

    const { ok, checks } = await emptyProject(url).json("demo", "--database", url);

    expect(checks.filter((check: { ok: boolean }) => !check.ok)).toEqual([]);
    expect(ok).toBe(true);
  });
});

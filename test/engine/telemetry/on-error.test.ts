import { inspect } from "node:util";
import { expect, test } from "vitest";
import { createWarden, defineJob, PermanentError, TransientError } from "../../../src/index.js";
import { describePostgres, describeStores } from "../../support/databases.js";
import { startProxy } from "../../support/proxy.js";
import { gate, until } from "../../support/wait.js";
import { complaints, quickRetry } from "../recover/scene.js";
import { createSite } from "../run/site.js";
import { leaveRunning } from "../settle/killed-worker.js";
import { aborted, never, openWarden } from "../wardens.js";

function tracked(database, jobs, config = {}) {
  const calls = [];
  const onError = (error, info) => void calls.push({ error, info });
  return { ...openWarden(database, { jobs, onError, ...config }), calls };
}

const refused = defineJob({
  name: "refused",
  run() {
    throw new PermanentError("no");
  },
});

describeStores("onError", (store) => {
  test("gets each failed attempt with its stack and its fate, and none of its secrets", async () => {
    const password = "correct-horse-battery";
    function callProvider() {
      const error = new TransientError(`${password} was refused`, { cause: new RangeError(`sent ${password}`) });
      throw Object.assign(error, { config: { headers: { cookie: "only-on-the-object" } } });
    }
    const job = defineJob({
      name: "mail",
      retry: { ...quickRetry, maxAttempts: 2 },
      refs: () => ({ account: "acme", apiKey: "k-123456789" }),
      run: (_input, ctx) => ctx.step("Send", callProvider),
    });
    const warden = tracked(await store.create(), [job]);
    const { id } = await warden.enqueue(job, { password });
    await warden.startWorker();
    await until(() => warden.calls.length === 2);

    const attempt = { id, name: "mail", queue: "default", step: "Send", outcome: "failed", kind: "transient" };
    expect(warden.calls.map(({ info }) => info)).toMatchObject([
      { ...attempt, attempt: 1, willRetry: true, deadReason: null, refs: { account: "acme", apiKey: "[redacted]" } },
      { ...attempt, attempt: 2, willRetry: false, deadReason: "exhausted" },
    ]);
    const { error } = warden.calls[0];
    expect(error).toBeInstanceOf(Error);
    expect(error).toMatchObject({ name: "TransientError", message: "[redacted] was refused" });
    expect(error.cause).toMatchObject({ name: "RangeError", message: "sent [redacted]" });
    expect(error.stack).toMatch(/at callProvider .*on-error\.test\.ts/);
    expect(inspect(warden.calls, { depth: null, showHidden: true })).not.toMatch(/correct-horse|only-on-the|k-1234/);
  });

  test("gets a timeout and a lost worker's attempt, but no success, snooze, dismissal or hand-back", async () => {
    const database = await store.create();
    const started = gate();
    const jobs = [
      defineJob({ name: "slow", retry: "none", timeouts: { hard: 50 }, run: (_, ctx) => aborted(ctx.signal) }),
      defineJob({ name: "lost", retry: { backoff: ["1h"] }, run() {} }),
      defineJob({ name: "fine", run() {} }),
      defineJob({ name: "snoozes", run: (_, ctx) => ctx.snooze("1h") }),
      defineJob({ name: "declines", run: (_, ctx) => ctx.dismiss("declined") }),
      defineJob({ name: "long", run: (_, ctx) => Promise.all([started.open(), aborted(ctx.signal)]) }),
    ];
    const warden = tracked(database, jobs);
    for (const job of jobs) {
      const { id } = await warden.enqueue(job);
      if (job.name === "lost") await leaveRunning(database, id, "lost");
    }
    const worker = await warden.startWorker({ concurrency: 10 });
    await started.promise;
    await until(() => warden.calls.length === 2);
    await worker.stop({ timeout: 0 });

    const seen = warden.calls.map(({ error, info }) => [info.name, info.outcome, error.name, info.willRetry]);
    expect(seen.sort()).toEqual([
      ["lost", "lost", "WorkerLost", true],
      ["slow", "timed-out", "TimeoutError", false],
    ]);
  });

  test("a hook that throws, rejects or hangs is logged and holds up no job, and a stop waits only briefly", async () => {
    const slow = gate();
    const hooks = [
      () => {
        throw new Error("thrown by postgres://app:hunter2secret@db/app");
      },
      () => Promise.reject(new Error("rejected")),
      never,
      () => slow.promise,
    ];
    const warden = openWarden(await store.create(), { jobs: [refused], onError: () => hooks.shift()() });
    const jobs = await warden.enqueueMany(refused, [1, 2, 3, 4]);
    const worker = await warden.startWorker({ concurrency: 1 });
    for (const { id } of jobs) await warden.reached(id, "dead");
    await until(() => hooks.length === 0);

    const stopped = worker.stop();
    await until(async () => (await warden.status()).workers.every(({ state }) => state !== "live"));
    slow.open();
    await stopped;

    const told = complaints(warden).filter((line) => line.includes("onError"));
    expect(told).toEqual([
      expect.stringMatching(/^onError failed.*thrown by/),
      expect.stringMatching(/^onError failed.*rejected/),
      "Stopped with 1 call of onError under way.",
    ]);
    expect(told.join()).not.toContain("hunter2secret");
  });

  test("the worker's hook gets what an isolated job throws, and the crash of its process", async () => {
    const site = createSite(
      await store.create(),
      `{ name: "risky", isolation: "process", retry: "none", run: function inChild({ crash }) {
        if (crash) process.kill(process.pid, "SIGKILL");
        throw new Error("from the child");
      } }`,
      { config: `onError: (error, info) => mark("errors", { ...info, stack: error.stack, pid: process.pid })` },
    );
    const worker = await site.run("work", "--concurrency", "1");
    const ids = [await site.add("risky", { crash: false })];
    await site.marked("errors");
    ids.push(await site.add("risky", { crash: true }));
    await until(() => site.marks("errors").length === 2);

    expect(site.marks("errors")).toMatchObject([
      {
        id: ids[0],
        pid: worker.pid,
        willRetry: false,
        stack: expect.stringMatching(/inChild.*jobwarden\.config\.mjs/),
      },
      { id: ids[1], pid: worker.pid, willRetry: false, stack: expect.stringContaining("SIGKILL") },
    ]);
  });
});

describePostgres("onError", (store) => {
  test("is called once, with the job's fate, when the reply to the outcome's commit is lost", async () => {
    const proxy = await startProxy((await store.create()).url);
    const warden = tracked(proxy, [refused]);
    const worker = await warden.startWorker();
    const dropped = proxy.loseReplyTo(/commit\0/, { after: "insert into jobwarden.attempts" });
    await warden.enqueue(refused);
    await dropped;
    await until(() => warden.calls.length > 0);
    await worker.stop();

    expect(warden.calls).toMatchObject([{ info: { willRetry: false, deadReason: "permanent" } }]);
  });
});

test("an onError that is no function is refused", () => {
  expect(() => createWarden({ database: "sqlite:unused.db", onError: "sentry" as never })).toThrow(
    /onError must be a function/,
  );
});

import { describe, expect, test } from "vitest";
import { defineJob, HttpError, PermanentError } from "../../src/index.js";
import { aborted, openWarden, outcomesOf } from "../engine/wardens.js";
import { describeStores } from "../support/databases.js";
import { until } from "../support/wait.js";
import { kit } from "../testing/kit.js";

const http = (status) => new HttpError(new Response(null, { status }));
const quickly = { backoff: [10] };

/** `open(config)` gives a warden whose `runUntil(condition)` lets its work go on in that mode. */
function scenarios(open) {
  const ended = (warden, id) => warden.runUntil(async () => (await warden.getJob(id)).endedAt && warden.getJob(id));
  const alerted = (warden, rule) => warden.runUntil(() => warden.alerts.find(({ data }) => data.rule === rule));

  test("a retry skips the finished step, and makes its follow-up once", async () => {
    const effects = [];
    const child = defineJob({ name: "child", run: () => void effects.push("child") });
    const parent = defineJob({
      name: "parent",
      retry: quickly,
      async run(_, ctx) {
        await ctx.step("Charge", () => void effects.push("charge"));
        await ctx.enqueue(child);
        if (ctx.attempt === 1) throw http(503);
      },
    });
    const warden = await open({ jobs: [parent, child] });
    const job = await ended(warden, (await warden.enqueue(parent)).id);
    await warden.runUntil(() => effects.includes("child"));
    expect([outcomesOf(job), effects]).toEqual([
      ["failed", "succeeded"],
      ["charge", "child"],
    ]);
  });

  test("a dead letter runs onDead, reaches onError, and is told once", async () => {
    const heard = [];
    const job = defineJob({
      name: "mail",
      run: () => Promise.reject(new PermanentError("No such address")),
      onDead: () => void heard.push("onDead"),
    });
    const warden = await open({ jobs: [job], onError: () => void heard.push("onError") });
    await warden.enqueue(job);
    await alerted(warden, "dead-letters");
    await warden.runUntil(() => heard.length >= 2);
    expect([heard.sort(), warden.alerts.map(({ type }) => type)]).toEqual([["onDead", "onError"], ["incident.opened"]]);
  });

  test("a cap for each key holds", async () => {
    const [running, overlaps] = [new Set(), []];
    const job = defineJob({
      name: "sync",
      perKey: { key: (input) => input },
      async run(key, ctx) {
        if (running.has(key)) overlaps.push(key);
        running.add(key);
        await ctx.step("Write", () => {});
        running.delete(key);
      },
    });
    const warden = await open({ jobs: [job] });
    const states = [];
    for (const { id } of await warden.enqueueMany(job, ["a", "a", "b", "a", "b"]))
      states.push((await ended(warden, id)).state);
    expect([overlaps, new Set(states)]).toEqual([[], new Set(["succeeded"])]);
  });

  test("a job that hangs past its hard timeout goes to a person under retry none", async () => {
    const job = defineJob({
      name: "pay",
      retry: "none",
      timeouts: { hard: 200 },
      run: (_, ctx) => aborted(ctx.signal),
    });
    const warden = await open({ jobs: [job] }, { hangsAfter: "20ms" });
    const dead = await ended(warden, (await warden.enqueue(job)).id);
    expect([dead.deadReason, outcomesOf(dead)]).toEqual(["review", ["timed-out"]]);
  });

  test("a batch's follow-up runs after its chunks", async () => {
    const seen = [];
    const chunk = defineJob({ name: "chunk", run: (items) => void seen.push(...items) });
    const done = defineJob({ name: "done", run: (_, ctx) => void seen.push(`${ctx.batch.succeeded} chunks`) });
    const warden = await open({ jobs: [chunk, done] });
    await warden.enqueueBatch(chunk, [1, 2, 3], { chunkSize: 2, followUp: { job: done } });
    await warden.runUntil(() => seen.length === 4);
    expect([seen.slice(0, 3).sort(), seen[3]]).toEqual([[1, 2, 3], "2 chunks"]);
  });

  test("a schedule makes its job", async () => {
    const ticks = [];
    const job = defineJob({ name: "report", run: (_, ctx) => void ticks.push(ctx.tick.schedule) });
    const warden = await open({ jobs: [job], schedules: { often: { job, every: "1s" } } });
    expect(await warden.runUntil(() => ticks[0])).toBe("often");
  });

  test("an outage opens the breaker, and the jobs succeed once it is over", async () => {
    let down = true;
    const job = defineJob({
      name: "post",
      retry: quickly,
      breaker: { after: 2, probeEvery: 100 },
      run: () => (down ? Promise.reject(http(503)) : "sent"),
    });
    const warden = await open({ jobs: [job] });
    const added = await warden.enqueueMany(job, [1, 2, 3]);
    await alerted(warden, "breaker-open");
    down = false;
    for (const { id } of added) expect((await ended(warden, id)).result).toBe("sent");
  });

  test("a monitor that gets no ping is reported", async () => {
    const job = defineJob({ name: "other", run() {} });
    const warden = await open({ jobs: [job], monitors: { backup: { every: "1s", grace: "1s" } } });
    await warden.monitors.ping("backup");
    expect((await alerted(warden, "monitor-down")).data.subject).toBe("backup");
  });
}

describeStores("startWorker", (store) => {
  scenarios(async (config) => {
    const warden = openWarden(await store.create(), config);
    await warden.startWorker();
    return { ...warden, runUntil: until };
  });
});

describeStores("workOnce", (store) => {
  scenarios(async (config) => {
    const warden = openWarden(await store.create(), config);
    const runOnce = () => warden.workOnce({ timeLimit: "20s" }).then(({ problems }) => expect(problems).toEqual([]));
    return { ...warden, runUntil: (condition) => until(() => runOnce().then(condition)) };
  });
});

describe("the test kit", () => {
  scenarios(async (config, options) => {
    const warden = await kit({ ...config, alerts: { groupWait: 0 } }, options);
    return { ...warden, runUntil: (condition) => until(() => warden.advance("200ms").then(condition)) };
  });
});

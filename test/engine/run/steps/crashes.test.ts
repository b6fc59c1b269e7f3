import { describe, expect, it } from "vitest";
import { resolveConfig } from "../../../../src/app/config.js";
import { ALONE_RANK } from "../../../../src/engine/claim/claim.js";
import { resolveRetry } from "../../../../src/engine/job/retry-policy.js";
import { judgeLease } from "../../../../src/engine/recover/rescue.js";
import { decideEnding, ownFailure } from "../../../../src/engine/settle/ending.js";
import { defineJob } from "../../../../src/index.js";
import { describeStores } from "../../../support/databases.js";
import { until } from "../../../support/wait.js";
import { openWarden, outcomesOf } from "../../wardens.js";
import { enqueueElsewhere, spawnWorker, takeOver } from "./workers.js";

const report = (exportStep) => `async run(_, ctx) {
  const rows = await ctx.step("Fetch rows", () => say("fetching") ?? 12430);
  await ctx.step("Export to PDF", ${exportStep});
  await ctx.step("Send e-mail", () => say("sending"));
  return rows;
}`;

describeStores("crashes", (store) => {
  it("the job of a killed worker resumes at its step once the lease has run out", async () => {
    const database = await store.create();
    const id = await enqueueElsewhere(database);
    await spawnWorker(database, report("crash"), { workerTimeout: "2s" }).exited;
    const successor = spawnWorker(database, report("() => {}"));

    expect(await openWarden(database).reached(id, "succeeded")).toMatchObject({
      result: 12_430,
      attempts: [{ outcome: "lost", error: { type: "WorkerLost", step: "Export to PDF" } }, { number: 2 }],
    });
    await successor.said("sending");
    expect(successor.stdout()).not.toContain("fetching");
  });

  it("a frozen worker that wakes after the takeover cannot go on with the job", async () => {
    const database = await store.create();
    const id = await enqueueElsewhere(database);
    const frozen = spawnWorker(database, report(`() => Promise.all([woken(), say("exporting")])`));
    await frozen.said("exporting");
    await frozen.freeze();
    const reader = await takeOver(database, { run() {} });
    const job = await reader.reached(id, "succeeded");

    frozen.kill("SIGCONT");
    await frozen.said("cancelled or taken over");
    expect(frozen.stdout()).not.toContain("sending");
    expect(job.attempts).toMatchObject([{ outcome: "lost", abandoned: true }, { outcome: "succeeded" }]);
    expect(await reader.getJob(id)).toEqual(job);
  });

  it("with onStuck: review, a watchdog without the code holds a lost worker's job for a person", async () => {
    const database = await store.create();
    const id = await enqueueElsewhere(database);
    await spawnWorker(database, `onStuck: "review", run: crash`).died();
    const warden = openWarden(database);
    await warden.startWatchdog();
    const job = await warden.reached(id, "dead");
    expect([job.deadReason, outcomesOf(job)]).toEqual(["review", ["lost"]]);
  });

  it.for([2, 4])("of ten jobs with %i attempts, only the one that crashes its worker is dead", async (maxAttempts) => {
    const database = await store.create();
    const job = defineJob({ name: "job" });
    const warden = openWarden(database, { jobs: [job] });
    const inputs = Array.from({ length: 10 }, (_, index) => (index === 4 ? "culprit" : "healthy"));
    await warden.enqueueMany(job, inputs);
    const members = `retry: { maxAttempts: ${maxAttempts}, backoff: [0] },
      run: (input) => new Promise((end) => (input === "culprit" ? setImmediate(crash) : setTimeout(end, 20)))`;
    const rescuer = openWarden(database);
    await rescuer.startWatchdog();
    for (let crashes = 0; crashes < maxAttempts; crashes++) {
      await spawnWorker(database, members).died();
      await until(async () => (await warden.jobs.list({ state: "running" })).length === 0);
    }
    await takeOver(database, { retry: { maxAttempts, backoff: [0] }, run() {} });

    await until(async () => (await warden.jobs.list()).every((each) => each.endedAt));
    expect(await warden.jobs.list({ state: "dead" })).toMatchObject([{ input: "culprit", deadReason: "exhausted" }]);
    expect(await warden.jobs.list({ state: "succeeded" })).toHaveLength(9);
  });
});

describe("the rules for crashes", () => {
  it("by default a worker is declared lost within 30 s of its death, whenever the checks fall", () => {
    const { workerTimeoutMs: timeoutMs, checkEveryMs } = resolveConfig({}, {});
    for (let firstCheck = 0; firstCheck < checkEveryMs; firstCheck += 250) {
      let suspectUntil = null;
      let now = timeoutMs + firstCheck;
      for (; ; now += checkEveryMs) {
        const verdict = judgeLease({ timeoutMs, suspectUntil }, { steadyMs: now, sawOutage: false }, now);
        if (verdict.action === "lose") break;
        if (verdict.action === "suspect") suspectUntil = verdict.until;
      }
      expect(now).toBeLessThan(30_000);
    }
  });

  it("a job stops running alone once its handler has ended by itself", () => {
    const job = {
      priority: 3,
      rank: ALONE_RANK,
      runAt: 0,
      attempts: 3,
      crashes: 2,
      firstAttemptAt: 0,
      stepInDoubt: null,
    };
    const failure = ownFailure("Error", "no", "other", null);
    const rankAfter = (outcome) =>
      decideEnding(job, { outcome, failure, waitMs: 0 }, resolveRetry(undefined, "retry"), {
        now: 0,
        random: 0,
        heldMs: 0,
      }).next.rank;
    expect(["failed", "snoozed", "lost", "timed-out"].map(rankAfter)).toEqual([3, 3, ALONE_RANK, ALONE_RANK]);
  });
});

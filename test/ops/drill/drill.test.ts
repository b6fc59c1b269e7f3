import { expect, test } from "vitest";
import { defineJob } from "../../../src/index.js";
import { outcomesOf } from "../../engine/wardens.js";
import { describeStores } from "../../support/databases.js";
import { gate, until } from "../../support/wait.js";
import { leftovers, note, openSite, typesOf } from "./site.js";

const toAlert = ["incident-opened", "announced", "delivered", "resolved", "cleaned-up"];
const expected = {
  auth: { rule: "dead-letters", step: "Sign in", stages: ["enqueued", "picked-up", "failed", ...toAlert] },
  hang: { rule: "stuck", step: "Wait for an answer", stages: ["enqueued", "picked-up", "failed", ...toAlert] },
  crash: { rule: "worker-lost", step: null, stages: ["enqueued", "picked-up", "found", "retried", ...toAlert] },
  missed: { rule: "missed-run", step: null, stages: ["enqueued", "found", ...toAlert] },
};

describeStores("a drill", (store) => {
  test("of each kind reaches the channel by its own rule, beside other drills, and leaves nothing behind", async () => {
    const { database, operator, worker, heard } = await openSite(store);
    const before = await operator.status();
    const kinds = ["auth", "auth", "hang", "hang", "crash", "crash", "missed", "missed"] as const;
    const results = await Promise.all(kinds.map((kind) => operator.drill(kind)));

    for (const { kind, name, ok, failure, stages, warnings, incidentId, jobId } of results) {
      const { rule, step } = expected[kind];
      expect({ ok, failure, warnings }).toEqual({ ok: true, failure: null, warnings: [] });
      expect(stages.map(({ stage }) => stage)).toEqual(expected[kind].stages);
      expect(typesOf(heard(name))).toEqual(["incident.opened", "incident.resolved"]);
      expect(heard(name)[0].data).toMatchObject({ id: incidentId, rule, step, drill: true, count: 1, jobIds: [jobId] });
      expect(heard(name)[0].data.firstAction).toContain("This is a drill");
      const runner = stages.findLast((stage) => stage.worker !== null)?.worker;
      expect(runner).toBe(kind === "missed" ? undefined : worker.id);
    }
    expect(heard(results[0]?.name ?? "")[0].data.topError).toContain("auth (HTTP 401)");
    expect(await leftovers(database)).toEqual([]);
    expect(await operator.jobs.list()).toEqual([]);
    const { jobTypes, queues } = before;
    expect(await operator.status()).toMatchObject({ healthy: true, jobTypes, queues, workers: [{ id: worker.id }] });
    expect(jobTypes.map(({ name }) => name)).toEqual(["note"]);
  });

  test("passes a full worker, a global cap and a pause, and harms no running job", async () => {
    const done = gate();
    const long = defineJob({ name: "long", run: () => done.promise });
    const site = await openSite(store, { jobs: [long], globalConcurrency: 1, worker: { concurrency: 1 } });
    const { app, operator, worker } = site;
    const { id } = await app.enqueue(long);
    await app.reached(id, "running");
    await app.pause({ all: true });

    const results = await Promise.all([operator.drill("auth"), operator.drill("crash")]);
    expect(results.map(({ failure }) => failure)).toEqual([null, null]);
    done.open();
    expect(outcomesOf(await app.reached(id, "succeeded"))).toEqual(["succeeded"]);
    expect(worker).toMatchObject({ queues: ["default"], jobs: ["long"], concurrency: 1 });
    expect((await app.incidents.list()).map(({ subject }) => subject).sort()).toEqual(
      results.map(({ name }) => name).sort(),
    );
  });

  test("that hangs takes no slot and no place under the global cap, and says what it waits for", async () => {
    const config = { globalConcurrency: 1, worker: { concurrency: 1 }, alerts: { groupWait: "30s" } };
    const { database, app, operator, heard } = await openSite(store, config);
    const stop = new AbortController();
    const waits: string[] = [];
    const onStage = ({ state, message }) => void (state === "waiting" && waits.push(message));
    const drill = operator.drill("hang", { onStage, signal: stop.signal });
    await until(() => waits.some((message) => message.includes("the group wait of 30 s")));

    await app.reached((await app.enqueue(note)).id, "succeeded");
    stop.abort();
    const { failure, name } = await drill;
    expect(failure).toMatchObject({ stage: "announced", message: "The drill was stopped." });
    expect(await leftovers(database)).toEqual([]);
    expect(heard(name)).toEqual([]);
  });

  test("is audited with who ran it and how it ended", async () => {
    const { operator } = await openSite(store);
    const { name } = await operator.drill(undefined, { by: "dana", reason: "new pager" });
    expect(await operator.audit()).toMatchObject([
      { action: "drill-end", by: "dana", subject: name, detail: "passed" },
      { action: "drill", by: "dana", subject: name, detail: "auth", reason: "new pager" },
    ]);
  });

  test("cleans up when its listener throws, and a channel that has the alert hears of its end", async () => {
    const { database, operator, heard } = await openSite(store);
    const onStage = ({ stage, state }) => {
      if (stage === "delivered" && state === "passed") throw new Error("No terminal");
    };
    await expect(operator.drill("auth", { onStage })).rejects.toThrow("No terminal");
    const subject = (await operator.audit())[0]?.subject ?? "";
    await until(() => heard(subject).length === 2);
    expect(typesOf(heard(subject))).toEqual(["incident.opened", "incident.resolved"]);
    // The drill's own row waits for that last message, and goes at a later look.
    await until(async () => (await leftovers(database)).join() === "drills");
    await database.query("update jobwarden.drills set expires_at = 0");
    await until(async () => (await leftovers(database)).length === 0);
  });
});

test("the names of drills are refused for a user's own job or queue", () => {
  expect(() => defineJob({ name: "jobwarden-drill-auth" })).toThrow("kept for drills");
  expect(() => defineJob({ name: "report", queue: "jobwarden-drill" })).toThrow("kept for drills");
});

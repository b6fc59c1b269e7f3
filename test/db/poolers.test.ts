import { describe, expect, it } from "vitest";
import { defineJob } from "../../src/index.js";
import { count } from "../engine/recover/scene.js";
import { openWarden, outcomesOf } from "../engine/wardens.js";
import { describePostgres } from "../support/databases.js";
import { startProxy } from "../support/proxy.js";

describePostgres("a pooler's error after the server has committed", (store) => {
  async function behindProxy(job) {
    const database = await store.create();
    const proxy = await startProxy(database.url);
    const warden = openWarden(proxy, { jobs: [job] });
    await warden.migrate();
    return { database, proxy, warden };
  }
  const mail = defineJob({ name: "mail" });

  describe.each([
    { severity: "FATAL", code: "XX000" },
    { severity: "ERROR", code: "XX000" },
    { severity: "PANIC", code: "53100" },
    { severity: "FATAL", code: "40001" },
  ])("$severity $code", (error) => {
    it.each([[["a"]], [["a", "b", "c"]]])("leaves one job for each of the enqueues %j", async (inputs) => {
      const { database, proxy, warden } = await behindProxy(mail);
      const failed = proxy.failReplyTo("insert_jobs_v", error);
      const answers = await Promise.all(inputs.map((input) => warden.enqueue(mail, input)));
      await failed;

      const jobs = await Promise.all(answers.map(({ id }) => warden.getJob(id)));
      expect(jobs.map((job) => job.input)).toEqual(inputs);
      expect(await count(database, "jobwarden.jobs")).toBe(inputs.length);
    });
  });

  it.each([
    ["step", "result-of-the-step", undefined],
    ["transaction", /commit\0/, "result-of-the-step"],
  ])("does not fail the job whose ctx.%s it was recording", async (call, statement, after) => {
    let runs = 0;
    const body = async () => `result-of-the-step ${++runs}`;
    const job = defineJob({ name: "steps", run: async (_, ctx) => void (await ctx[call]("Charge", body)) });
    const { proxy, warden } = await behindProxy(job);
    const failed = proxy.failReplyTo(statement, { severity: "FATAL", code: "XX000" }, { after });
    const { id } = await warden.enqueue(job);
    await warden.startWorker();
    await failed;

    expect([outcomesOf(await warden.reached(id, "succeeded")), runs]).toEqual([["succeeded"], 1]);
  });
});

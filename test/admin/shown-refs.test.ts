import { expect, test } from "vitest";
import { defineJob, PermanentError } from "../../src/index.js";
import { openWarden } from "../engine/wardens.js";
import { describeStores } from "../support/databases.js";

describeStores("a ref that is a secret", (store) => {
  test("is masked wherever it is shown, and can still be searched for", async () => {
    const refs = { apiKey: "hunter2-hunter2", account: "acme" };
    const job = defineJob({ name: "call", run: () => Promise.reject(new PermanentError("refused")) });
    const warden = openWarden(await store.create(), { jobs: [job] });
    const { id } = await warden.enqueue(job, {}, { refs });
    await warden.startWorker();

    const dead = await warden.reached(id, "dead");

    expect(dead.refs).toEqual({ apiKey: "[redacted]", account: "acme" });
    expect(JSON.stringify([await warden.dead.groups(), await warden.why(id), warden.logs])).not.toContain("hunter2");
    expect(await warden.jobs.list({ refs })).toMatchObject([{ id }]);
  });
});

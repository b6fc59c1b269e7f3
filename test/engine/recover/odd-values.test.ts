import { get } from "node:http";
import { inspect } from "node:util";
import { expect, it } from "vitest";
import { defineJob, PermanentError, TransientError, webhook } from "../../../src/index.js";
import { describePostgres, describeStores, throughPgBouncer } from "../../support/databases.js";
import { startProxy } from "../../support/proxy.js";
import { startHttp } from "../../support/servers.js";
import { until } from "../../support/wait.js";
import { openWarden, outcomesOf } from "../wardens.js";
import { complaints, quickRetry } from "./scene.js";

const odd = "a\0b\ud83d";

describeStores("whatever a handler throws or returns", (store) => {
  /** Runs one job for each handler, and returns them as they ended. */
  async function runAll(handlers, retry = { ...quickRetry, maxAttempts: 2 }) {
    const job = defineJob({ name: "odd", retry, run: (index: number, ctx) => handlers[index](ctx) });
    const database = await store.create();
    const warden = openWarden(database, { jobs: [job] });
    const enqueued = await warden.enqueueMany(job, handlers.keys());
    await warden.startWorker({ concurrency: handlers.length });
    const over = ({ state }) => state !== "queued" && state !== "running";
    const jobs = await Promise.all(enqueued.map(({ id }) => warden.reached(id, over)));
    if (jobs.some((each) => each.state === "dead")) await until(() => warden.alerts.length > 0);
    expect(complaints(warden).filter((message) => message.startsWith("Could not"))).toEqual([]);
    return { jobs, warden, database };
  }
  const throwing = (value) => () => Promise.reject(value);

  it("a NUL and half an emoji are recorded, wherever they are", async () => {
    const { jobs } = await runAll([
      () => ({ [odd]: odd }),
      throwing(new PermanentError(odd, { cause: new Error(odd) })),
      throwing(Object.assign(new Error(odd), { name: odd, code: odd, stack: odd })),
      (ctx) => ctx.dismiss(odd),
      async (ctx) => {
        ctx.progress({ done: 1, checkpoint: odd });
        return ctx.step("Fetch", () => odd);
      },
      (ctx) => ctx.step(odd, throwing(new PermanentError("no"))),
    ]);

    expect(jobs.map((job) => job.state)).toEqual(["succeeded", "dead", "dead", "dismissed", "succeeded", "dead"]);
    expect(jobs[0].result).toEqual({ [odd]: odd });
    expect(jobs[1].attempts[0].error.message).toMatch(/^a.*b/);
  });

  it("of an HTTP client's circular objects only chosen fields are stored, and returning one is a success", async () => {
    const statuses = [503, 200];
    const server = await startHttp(() => ({ status: statuses.shift() }));
    const headers = { authorization: "Bearer planted-in-a-header" };
    const call = () => new Promise((resolve) => get(server.url, { headers }, (response) => resolve(response.resume())));
    const { jobs, warden } = await runAll([
      async (ctx) => {
        const response = await call();
        if (ctx.attempt === 1) throw Object.assign(new Error("Request failed"), { response, config: { headers } });
        return response;
      },
    ]);

    expect(outcomesOf(jobs[0])).toEqual(["failed", "succeeded"]);
    expect(jobs[0].attempts[0].error).toMatchObject({ message: "Request failed", class: "unavailable" });
    expect(server.requests).toHaveLength(2);
    expect(JSON.stringify([jobs, warden.logs])).not.toContain("planted");
  });

  it("a result that cannot be stored never makes finished work run again", async () => {
    const revoked = Proxy.revocable({}, {});
    revoked.revoke();
    const unreadable = Object.defineProperty({}, "field", { enumerable: true, get: () => JSON.parse("{") });
    const results = [() => {}, Symbol("s"), new Map([[1, 2]]), unreadable, [revoked.proxy], "x".repeat(10_000_000)];
    const { jobs } = await runAll(results.map((result) => () => result));

    expect(jobs.map(outcomesOf)).toEqual(results.map(() => ["succeeded"]));
  });

  it("a thrown value that is no error is an ordinary failure with readable text", async () => {
    const thrown = [
      undefined,
      null,
      "the printer is on fire",
      42,
      { message: "no paper" },
      Object.create(null),
      Symbol("s"),
    ];
    const { jobs } = await runAll(thrown.map(throwing));

    expect(jobs.map(outcomesOf)).toEqual(thrown.map(() => ["failed", "failed"]));
    const messages = jobs.map((job) => job.attempts[0].error.message);
    expect(messages.slice(0, 5)).toEqual(
      ["undefined", "null", "the printer is on fire", "42", "no paper"].map((text) => expect.stringContaining(text)),
    );
    for (const message of messages) expect(message).toMatch(/^(?!.*\[object Object\]).+/);
  });

  it("a 10 MB error on every attempt is capped in the database, the log and the alert", async () => {
    const huge = "very long ".repeat(1_000_000);
    let cause: Error | undefined;
    for (let depth = 0; depth < 10; depth++) cause = new Error(huge, { cause });
    const { jobs, warden, database } = await runAll([throwing(new TransientError(huge, { cause }))]);

    expect(outcomesOf(jobs[0])).toEqual(["failed", "failed"]);
    expect(jobs[0].attempts[1].error.message).toMatch(/^very long/);
    for (const kept of [await database.query("select * from jobwarden.attempts"), warden.logs, warden.alerts]) {
      expect(JSON.stringify(kept).length).toBeLessThan(60_000);
    }
  });
});

describeStores("planted secrets", (store) => {
  it("those in input, errors and a failing channel's URL reach no log, alert, answer or stored error", async () => {
    const receiver = await startHttp(({ path }) => ({ status: 500, body: `Cannot POST ${path}` }));
    const job = defineJob({
      name: "mail",
      run({ apiKey }: { apiKey: string }) {
        const cause = new Error("connect to postgres://app:planted-in-a-cause@127.0.0.1/app");
        throw new PermanentError(`${apiKey} and Bearer planted-in-an-error-0123456789 were refused`, { cause });
      },
    });
    const database = await store.create();
    const url = `${receiver.url}/hooks/planted-in-a-path?token=planted-in-a-query`;
    const warden = openWarden(database, {
      jobs: [job],
      alerts: { groupWait: 0, channels: { team: webhook({ url }) } },
    });
    await warden.startWorker();
    const { id } = await warden.enqueue(job, { apiKey: "planted-in-the-input" });
    await until(() => complaints(warden).some((message) => message.includes("500")));

    const seen = [warden.logs, receiver.requests.map((request) => request.body)];
    seen.push(await Promise.all([warden.getJob(id), warden.why(id), warden.status(), warden.incidents.list()]));
    for (const table of ["attempts", "incidents", "outbox", "definitions"]) {
      seen.push(await database.query(`select * from jobwarden.${table}`));
    }
    expect(JSON.stringify(seen).match(/planted[\w-]*/g)).toBeNull();
  });
});

describePostgres("the database's password", (store) => {
  it("is in no log line or error while the database fails", async ({ skip }) => {
    skip(throughPgBouncer, "The pooler lets a client in before it finds that the database is missing.");
    const proxy = await startProxy((await store.create()).url);
    const url = new URL(proxy.url);
    url.password ||= "planted-in-the-url";
    const job = defineJob({ name: "mail", run() {} });
    const warden = openWarden(url.href, { jobs: [job] });
    await warden.startWorker();
    url.pathname = "missing";
    const errors = [
      await openWarden(url.href)
        .enqueue(job)
        .catch((error) => error),
    ];

    proxy.cut();
    await until(() => complaints(warden).length >= 3);
    errors.push(await warden.enqueue(job).catch((error) => error), await warden.status().catch((error) => error));
    proxy.restore();
    expect(errors.map((error) => error.name)).toEqual(["UsageError", ...Array(2).fill("DatabaseUnavailableError")]);
    expect(inspect([errors, warden.logs, warden.alerts], { depth: null })).not.toContain(url.password);
  });
});

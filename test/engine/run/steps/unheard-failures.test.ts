import { AsyncLocalStorage } from "node:async_hooks";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { defineJob } from "../../../../src/index.js";
import { describeStores } from "../../../support/databases.js";
import { spawnCli, spawnNode, tempDir } from "../../../support/processes.js";
import { startHttp } from "../../../support/servers.js";
import { gate, until } from "../../../support/wait.js";
import { kit } from "../../../testing/kit.js";
import { aborted, openWarden, outcomesOf } from "../../wardens.js";
import { enqueueElsewhere, runJob, spawnWorker } from "./workers.js";

describe("a failure that is returned", () => {
  const places = {
    handler: (code) => code,
    step: (code) => (_, ctx) => ctx.step("Send", code).then(() => "sent"),
  };

  it.for(Object.keys(places))("by a %s counts as thrown, and is classified", async (place) => {
    const server = await startHttp(() => ({ status: server.requests.length === 1 ? 500 : 200 }));
    const failures = {
      response: () => fetch(server.url).then((response) => (response.ok ? "sent" : response)),
      error: () => new TypeError("wrong"),
      envelope: () => ({ data: null, error: { name: "validation_error", statusCode: 422, message: "No address" } }),
      generator: async function* () {},
    };
    const jobs = Object.entries(failures).map(([name, code]) => defineJob({ name, run: places[place](() => code()) }));
    const warden = await kit({ jobs });
    const added = await Promise.all(jobs.map((job) => warden.enqueue(job)));
    await warden.advance("1m");
    const ended = await Promise.all(added.map(({ id }) => warden.getJob(id)));
    expect(ended.map((job) => [job.state, job.attempts[0].error.class])).toEqual([
      ["succeeded", "unavailable"],
      ["dead", "bug"],
      ["dead", "validation"],
      ["dead", "validation"],
    ]);
  });
});

it("a follow-up that a shared limiter asks for outside the job's async context is made once", async () => {
  const outside = AsyncLocalStorage.snapshot();
  const child = defineJob({ name: "child", run() {} });
  const parent = defineJob({
    name: "parent",
    run: (_, ctx) =>
      ctx.step("Fan out", async () => {
        if (ctx.attempt > 1) return ctx.enqueue(child);
        await outside(() => ctx.enqueue(child));
        throw new Error("Once more");
      }),
  });
  const warden = await kit({ jobs: [parent, child] });
  await warden.enqueue(parent);
  await warden.advance("10m");
  expect((await warden.jobs.list()).map(({ name, state }) => `${name} ${state}`).sort()).toEqual([
    "child succeeded",
    "parent succeeded",
  ]);
});

describeStores("work that a handler does not wait for", (store) => {
  const refuse = `async () => { throw Object.assign(new Error("SMTP refused"), { code: "ECONNREFUSED" }); }`;
  const turns = "await new Promise((resolve) => setTimeout(resolve, 20))";

  async function inWorker(body) {
    const database = await store.create();
    const id = await enqueueElsewhere(database);
    const worker = spawnWorker(database, `async run(_, ctx) { ${body} }`);
    const warden = openWarden(database);
    return { warden, worker, job: await warden.reached(id, (job) => job.endedAt) };
  }

  it.for([
    ["a rejection just before the end", `[1].forEach(${refuse})`],
    ["an error in a callback", `setImmediate(() => { throw new Error("SMTP refused"); }); ${turns}`],
  ])("%s fails its attempt, and the application's process lives", async ([, stray]) => {
    const { job } = await inWorker(`if (ctx.attempt === 1) { ${stray} }`);
    expect([outcomesOf(job), job.attempts[0].error.message]).toEqual([["failed", "succeeded"], "SMTP refused"]);
  });

  it("inside a step it fails that step, so that the retry runs it again", async () => {
    const { job } = await inWorker(
      `return ctx.step("Send", () => { if (ctx.attempt === 1) [1].forEach(${refuse}); return ctx.attempt; })`,
    );
    expect([job.result, job.attempts[0].error.step]).toEqual([2, "Send"]);
  });

  it("from a connection, which a pool may have lent to another job, it opens an incident and fails nothing", async () => {
    const { port } = new URL((await startHttp(() => ({ status: 200 }))).url);
    const { warden, job } = await inWorker(`
      const socket = (await import("node:net")).connect(${port}, "127.0.0.1");
      socket.write("GET / HTTP/1.0\\r\\n\\r\\n");
      await new Promise((heard) => socket.once("data", () => { heard(); throw new Error("Not mine"); }));`);
    expect(outcomesOf(job)).toEqual(["succeeded"]);
    expect(await until(async () => (await warden.incidents.list())[0])).toMatchObject({ rule: "stray-error" });
  });

  it("from a step that is on record as finished, it goes to a person before the next step", async () => {
    const { job } = await inWorker(`
      let go; const later = new Promise((resolve) => { go = resolve; });
      await ctx.step("Send", () => { later.then(${refuse}); });
      go(); ${turns};
      await ctx.step("Close", () => {});`);
    expect([job.deadReason, job.steps.map(({ name }) => name)]).toEqual(["review", ["Send"]]);
  });

  it.for(["", 'isolation: "process",'])(
    "after the job's end it opens an incident that names the job %s",
    async (option) => {
      const [database, cwd] = [await store.create(), tempDir()];
      writeFileSync(
        join(cwd, "jobwarden.config.mjs"),
        `import { existsSync } from "node:fs";
       import { defineJob } from "jobwarden";
       export default { database: ${JSON.stringify(database.url)}, checkEvery: 100, alerts: { groupWait: 0 },
         jobs: [defineJob({ name: "job", ${option} refs: () => ({ account: "acme" }), run({ password }) {
           [1, 2].forEach(async () => {
             while (!existsSync("ended")) ${turns};
             throw new Error("SMTP refused " + password);
           });
         } })] };`,
      );
      const warden = openWarden(database);
      const job = defineJob({ name: "job", refs: () => ({ account: "acme" }) });
      const { id } = await warden.enqueue(job, { password: "hunter2-hunter2" });
      const worker = spawnCli(["work"], { cwd });
      await warden.reached(id, "succeeded");
      writeFileSync(join(cwd, "ended"), "");

      await until(() => worker.stderr().includes("did not wait for has failed, after 1 job"));
      const [incident] = await warden.incidents.list();
      expect(await warden.incidents.get(incident.id)).toMatchObject({
        rule: "stray-error",
        subject: "job",
        jobIds: [id],
        refs: [{ account: "acme" }],
      });
      expect(worker.stdout() + worker.stderr()).not.toContain("hunter2");
    },
  );
});

it("an unhandled rejection of the application's own still ends its process", async () => {
  const child = spawnNode(`
    import { defineJob } from "jobwarden";
    import { createTestWarden } from "jobwarden/testing";
    const job = defineJob({ name: "job", run() {} });
    await (await createTestWarden({ jobs: [job] })).run(job);
    Promise.reject(new Error("the application's own"));
    setInterval(() => {}, 1000);
  `);
  expect((await child.exited).code).toBe(1);
  expect(child.stderr()).toContain("the application's own");
});

describeStores("an attempt", (store) => {
  it("starts in a clean async context, whoever has started the worker or run before it", async () => {
    const [tenant, seen] = [new AsyncLocalStorage(), []];
    const job = defineJob({
      name: "job",
      async run(name, ctx) {
        seen.push(tenant.getStore());
        tenant.enterWith(name);
        return ctx.step("Look", () => tenant.getStore());
      },
    });
    const warden = openWarden(await store.create(), { jobs: [job] });
    const added = await warden.enqueueMany(job, ["a", "b"]);
    await tenant.run("request", () => warden.startWorker());
    await warden.reached(added[1].id, "succeeded");
    added.push(await warden.enqueue(job, "c"));
    const jobs = await Promise.all(added.map(({ id }) => warden.reached(id, "succeeded")));
    expect([seen, jobs.map(({ result }) => result)]).toEqual([Array(3).fill(undefined), ["a", "b", "c"]]);
  });

  it("that is over stops a handler which ignores its signal, at its next call on ctx", async () => {
    const [over, errors] = [gate(), []];
    const { warden, worker, id } = await runJob(await store.create(), {
      async run(_, ctx) {
        await aborted(ctx.signal);
        ctx.progress({ checkpoint: "still allowed" });
        await over.promise;
        const calls = [
          () => ctx.progress({ done: 1 }),
          ctx.heartbeat,
          () => ctx.step("Pay", () => {}),
          () => ctx.enqueue("job", {}),
        ];
        for (const call of calls) errors.push(await (async () => call())().catch((error) => error.name));
      },
    });
    await warden.reached(id, "running");
    await worker.stop({ timeout: 0 });
    over.open();
    await until(() => errors.length === 4);
    expect(errors).toEqual(Array(4).fill("AbortError"));
  });
});

it("the test kit's caller does not lend its async context to a handler", async () => {
  const tenant = new AsyncLocalStorage();
  const job = defineJob({ name: "job", run: () => tenant.getStore() ?? "none" });
  const warden = await kit({ jobs: [job] });
  expect((await tenant.run("test", () => warden.run(job))).result).toBe("none");
});

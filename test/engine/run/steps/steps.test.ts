import { randomBytes } from "node:crypto";
import { expect, it } from "vitest";
import { defineJob, PermanentError, TransientError } from "../../../../src/index.js";
import { describeStores } from "../../../support/databases.js";
import { gate, until } from "../../../support/wait.js";
import { aborted, never, openWarden, outcomesOf } from "../../wardens.js";
import { atOnce, runJob } from "./workers.js";

const failFirst = (ctx) => {
  if (ctx.attempt === 1) throw new TransientError("again");
};

describeStores("steps", (store) => {
  it("a retry skips finished steps and gets their results back exactly", async () => {
    const values = [{ at: new Date(5), big: 2n ** 70n, bytes: Buffer.from("a\0") }, undefined, null, 0, "\0\ud83d"];
    const seen = [];
    let calls = 0;
    const { warden, id } = await runJob(await store.create(), {
      async run(_, ctx) {
        const results = [];
        for (const [index, value] of values.entries()) {
          results.push(await ctx.step(`Value ${index}`, () => (++calls ? value : null)));
        }
        seen.push(results);
        failFirst(ctx);
      },
    });
    const job = await warden.reached(id, "succeeded");
    expect(seen).toStrictEqual([values, values]);
    expect(calls).toBe(values.length);
    expect(job.steps.map((step) => step.endedAt !== null)).toEqual(values.map(() => true));
  });

  it("a requeue resumes at the step that failed, which its error, log line and alert name", async () => {
    const ran = [];
    let broken = true;
    const { warden, id } = await runJob(await store.create(), {
      async run(_, ctx) {
        await ctx.step("Fetch rows", () => ran.push("fetch"));
        await ctx.step("Export to PDF", () => {
          ran.push("export");
          if (broken) throw new PermanentError("no font");
        });
      },
    });
    const dead = await warden.reached(id, "dead");
    expect([dead.attempts[0].error.step, dead.progress.step]).toEqual(["Export to PDF", "Export to PDF"]);
    await until(() => warden.logs.some((line) => line.message.includes('at "Export to PDF": no font')));
    expect((await until(() => warden.alerts[0])).data).toMatchObject({
      step: "Export to PDF",
      lastCompletedStep: "Fetch rows",
    });

    broken = false;
    await warden.dead.requeue({ ids: [id] });
    await warden.reached(id, "succeeded");
    expect(ran).toEqual(["fetch", "export", "export"]);
  });

  it("each step has its own idempotency key, the same on every attempt", async () => {
    const keys = { 1: [], 2: [] };
    const { warden, id, job } = await runJob(await store.create(), {
      async run(_, ctx) {
        const note = ({ idempotencyKey }) => {
          keys[ctx.attempt].push(idempotencyKey);
          failFirst(ctx);
        };
        keys[ctx.attempt].push(ctx.idempotencyKey);
        await Promise.all([ctx.step("A", note), ctx.step("B", note)]);
      },
    });
    await warden.reached(id, "succeeded");
    await warden.reached((await warden.enqueue(job)).id, "succeeded");
    expect(keys[2]).toEqual(keys[1]);
    expect(new Set(keys[1]).size).toBe(6);
  });

  it("a step's timeout aborts its own signal only, and ends a step that ignores it", async () => {
    const signals = [];
    const { warden, id } = await runJob(await store.create(), {
      retry: "none",
      run: (_, ctx) => ctx.step("Export", ({ signal }) => signals.push(signal, ctx.signal) && never(), { timeout: 20 }),
    });
    expect((await warden.reached(id, "dead")).attempts).toMatchObject([
      { outcome: "timed-out", error: { step: "Export", message: 'Step "Export" ran past its timeout of 20 ms.' } },
    ]);
    expect(signals.map((signal) => signal.reason?.name)).toEqual(["TimeoutError", undefined]);
  });

  it("a step that returns early because its worker stops is not taken for finished", async () => {
    const started = gate();
    const { warden, worker, id } = await runJob(await store.create(), {
      run: (_, ctx) => ctx.step("Export", ({ signal }) => started.open() ?? aborted(signal), { timeout: "1h" }),
    });
    await started.promise;
    await worker.stop({ timeout: 0 });
    expect(await warden.getJob(id)).toMatchObject({ state: "queued", steps: [{ name: "Export", endedAt: null }] });
  });

  it.for([
    ["a name used twice", ["Send", () => 1], 'Step "Send" is used twice in one run'],
    ["an empty name", ["", () => 1], "A step's name must be a text"],
    ["a promise for a function", ["Next", Promise.resolve()], "the second argument must be a function"],
    ["an unknown option", ["Next", () => 1, { atmostOnce: true }], 'Did you mean "atMostOnce"'],
    ["a onceKey used twice", ["Next", () => 1, { onceKey: "k" }], 'has the same onceKey as "Send"'],
  ])("%s is a clear error that is not retried", async ([, call, message]) => {
    const { warden, id } = await runJob(await store.create(), {
      run: (_, { step }) => step("Send", () => 1, { onceKey: "k" }).then(() => step(...call)),
    });
    const job = await warden.reached(id, "dead");
    expect([job.deadReason, job.attempts[0].error.message]).toEqual(["permanent", expect.stringContaining(message)]);
  });

  it("when one of two steps side by side fails, the other ends and is not run again", async () => {
    const [started, failed] = [gate(), gate()];
    const ran = [];
    const { warden, id } = await runJob(await store.create(), {
      async run(_, ctx) {
        const send = async () => {
          started.open();
          await failed.promise;
          await new Promise((resolve) => setTimeout(resolve, 20));
          ctx.log.info("sent");
          ran.push("send");
        };
        const both = [
          ctx.step("Send", send, { atMostOnce: true }),
          ctx.step("Index", () => started.promise.then(() => ctx.log.info("indexing") ?? failFirst(ctx))),
        ];
        await Promise.all(both).finally(failed.open);
      },
    });
    const job = await warden.reached(id, (job) => job.endedAt);
    expect([outcomesOf(job), job.attempts[0].error.step, ran]).toEqual([["failed", "succeeded"], "Index", ["send"]]);
    expect(warden.logs.filter((line) => line.source === "handler").map((line) => line.step)).toEqual([
      "Index",
      "Send",
      "Index",
    ]);
  });

  it("a step that outlasts its handler is told to stop, and the job has not succeeded", async () => {
    const [started, stopped] = [gate(), gate()];
    const { warden, id } = await runJob(
      await store.create(),
      {
        run: (_, ctx) =>
          Promise.race([
            ctx.step("Slow", ({ signal }) => started.open() ?? stopped.open(aborted(signal)) ?? never()),
            started.promise,
          ]),
      },
      { workerTimeout: "3s" },
    );
    expect((await stopped.promise).message).toBe("The handler ended while this step was still running.");
    const { attempts } = await warden.reached(id, (job) => job.attempts[0]?.error);
    expect(attempts[0].error.message).toBe('The handler returned while step "Slow" was still running. Await it.');
  });

  it("steps keep their order when a retry skips those inside a finished one", async () => {
    const { warden, id } = await runJob(await store.create(), {
      async run(_, ctx) {
        await ctx.step("Outer", () => ctx.step("One", () => 1).then(() => ctx.step("Two", () => 2)));
        failFirst(ctx);
        await ctx.step("Last", () => 3);
      },
    });
    const { steps } = await warden.reached(id, "succeeded");
    expect(steps.map((step) => step.name)).toEqual(["Outer", "One", "Two", "Last"]);
  });

  it("a restart from the start runs finished steps again, and keeps their order", async () => {
    let fetches = 0;
    const { warden, id } = await runJob(await store.create(), {
      async run(_, ctx) {
        const round = await ctx.step("Fetch", () => ++fetches);
        await ctx.step("Export", () => round === 1 && Promise.reject(new PermanentError("bad rows")));
      },
    });
    await warden.reached(id, "dead");
    await warden.jobs.restart(id, { fromStart: true });
    expect((await warden.reached(id, "succeeded")).steps.map((step) => step.name)).toEqual(["Fetch", "Export"]);
  });

  it("a secret in a step's result is sealed, scrubbed from every attempt's error, and hides nothing else", async () => {
    const database = await store.create();
    const secret = "correct-horse-battery";
    const seen = [];
    const { warden, id } = await runJob(
      database,
      {
        async run(_, ctx) {
          const { token } = await ctx.step("Log in", () => ({ token: secret }));
          const link = await ctx.step("Link", () => ({ path: `/files/${token}`, account: "acme-industries" }));
          seen.push(link.path);
          if (ctx.attempt < 3) throw new TransientError(`${link.account} refused ${token}`);
          return link.account;
        },
      },
      { encryptionKeys: [randomBytes(32).toString("base64")] },
    );
    const job = await warden.reached(id, "succeeded");
    expect(job.attempts.slice(0, 2).map((attempt) => attempt.error.message)).toEqual(
      Array(2).fill("acme-industries refused [redacted]"),
    );
    expect([job.result, seen]).toEqual(["acme-industries", Array(3).fill(`/files/${secret}`)]);
    const journal = await database.query("select * from jobwarden.journal");
    expect(JSON.stringify(journal)).not.toContain(secret);
    expect(journal.map((entry) => entry.secrets)).toEqual([null, null]);
  });

  it("follow-up jobs inherit refs, and a retry that resumes halfway makes each once", async () => {
    const child = defineJob({ name: "child" });
    const parent = defineJob({
      name: "parent",
      retry: atOnce,
      async run(_, ctx) {
        for (let row = ctx.checkpoint ?? 0; row < 4; row++) {
          ctx.progress({ checkpoint: row });
          await ctx.enqueue(child, { row });
          if (row === 2) failFirst(ctx);
        }
      },
    });
    const warden = openWarden(await store.create(), { jobs: [parent, child] });
    await warden.startWorker();
    await warden.reached((await warden.enqueue(parent, null, { refs: { account: "acme" } })).id, "succeeded");
    const children = await warden.jobs.list({ name: "child" });
    expect(children.map((job) => `${job.refs.account} ${job.input.row}`).sort()).toEqual(
      [0, 1, 2, 3].map((row) => `acme ${row}`),
    );
  });
});

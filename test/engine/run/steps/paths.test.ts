import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { HttpError, PermanentError, TransientError } from "../../../../src/index.js";
import { describeStores } from "../../../support/databases.js";
import { spawnCli, tempDir } from "../../../support/processes.js";
import { gate } from "../../../support/wait.js";
import { openWarden } from "../../wardens.js";
import { enqueueElsewhere, runJob, takeOver } from "./workers.js";

const http = (status) => new HttpError(new Response(null, { status }));
const ended = (warden, id) => warden.reached(id, (job) => job.endedAt);

/** `call(name)` is the code of a step that fails with each of its answers in turn, and then has its effect. */
function services(answers) {
  const effects = [];
  const call = (name) => () => {
    const answer = answers[name]?.shift();
    if (answer) throw typeof answer === "number" ? http(answer) : answer;
    effects.push(name);
  };
  return { effects, call };
}

const order = (call, isOutOfStock = (_) => true) =>
  async function run(_, ctx) {
    await ctx.step("Charge", call("charge"));
    try {
      await ctx.step("Reserve", call("reserve"));
    } catch (error) {
      if (!isOutOfStock(error)) throw error;
      await ctx.step("Refund", call("refund"));
      return ctx.step("Apologise", call("apology"));
    }
    await ctx.step("Ship", call("ship"));
  };

describeStores("the path of a retry", (store) => {
  class OutOfStock extends PermanentError {}

  it.for([
    ["an HttpError", 409, (error) => error instanceof HttpError && error.status === 409],
    ["an error that may heal", 503, (error) => error.status === 503],
    ["a class of the application's", new OutOfStock("none left"), (error) => error instanceof OutOfStock],
    [
      "a client's error",
      Object.assign(new Error("no"), { response: { status: 409, data: { code: "stock" } } }),
      (error) => error.response.data.code === "stock",
    ],
  ])("%s that was caught is replayed", async ([, refusal, isOutOfStock]) => {
    const { effects, call } = services({ reserve: [refusal], apology: [502] });
    const { warden, id } = await runJob(await store.create(), { run: order(call, isOutOfStock) });
    expect([(await ended(warden, id)).state, effects]).toEqual(["succeeded", ["charge", "refund", "apology"]]);
  });

  it("it is replayed after a requeue too, when a later step had killed the job", async () => {
    const { effects, call } = services({ reserve: [409], apology: [401] });
    const { warden, id } = await runJob(await store.create(), { run: order(call) });
    await warden.reached(id, "dead");
    await warden.dead.requeue({ all: true });
    await warden.reached(id, "succeeded");
    expect(effects).toEqual(["charge", "refund", "apology"]);
  });

  /** The handler refunds and passes the error on. */
  const saga = (call, options) => (ctx) =>
    ctx.step("Reserve", call("reserve"), options).catch(async (error) => {
      await ctx.step("Refund", call("refund"));
      throw error;
    });

  it.for([
    ["a plain step that heals stops the job before a new step", {}, "Ship", ["refund", "reserve"]],
    ["an atMostOnce step is not run again", { atMostOnce: { retryRefusals: true } }, "Reserve", ["refund"]],
  ])("after its compensation %s, until a person lets it run", async ([, options, step, before]) => {
    const { effects, call } = services({ reserve: [503] });
    const { warden, id } = await runJob(await store.create(), {
      run: (_, ctx) => saga(call, options)(ctx).then(() => ctx.step("Ship", call("ship"))),
    });
    const job = await ended(warden, id);
    expect([job.deadReason, effects]).toEqual(["review", before]);
    expect(job.attempts[1].error).toMatchObject({ step, message: expect.stringMatching(/"Refund".*"Reserve"/) });
    await warden.jobs.restart(id, { runAgain: true });
    await warden.reached(id, "succeeded");
    expect(effects).toEqual(["refund", "reserve", "ship"]);
  });

  it("with no step left, such a job does not pass for a success", async () => {
    const { call } = services({ reserve: [503] });
    const { warden, id } = await runJob(await store.create(), { run: (_, ctx) => saga(call, {})(ctx) });
    expect((await ended(warden, id)).deadReason).toBe("review");
    await warden.jobs.restart(id, { runAgain: true });
    await warden.reached(id, "succeeded");
  });

  it("a compensation that fails is tried again, and the other branch is not taken", async () => {
    const { effects, call } = services({ reserve: [503], refund: [504] });
    const { warden, id } = await runJob(await store.create(), { run: order(call) });
    expect([(await ended(warden, id)).state, effects]).toEqual(["succeeded", ["charge", "refund", "apology"]]);
  });

  it.for([502, 401])(
    "a provider that was passed over is not tried again when a later step gets a %i",
    async (status) => {
      const { effects, call } = services({ first: [503], note: [status] });
      const { warden, id } = await runJob(await store.create(), {
        async run(_, { step }) {
          for (const provider of ["first", "second"]) {
            const sending = step(`Send by ${provider}`, call(provider)).then(() => true);
            if (await sending.catch(() => false)) break;
          }
          await step("Note", call("note"));
        },
      });
      if ((await ended(warden, id)).state === "dead") await warden.dead.requeue({ all: true });
      await warden.reached(id, "succeeded");
      expect(effects).toEqual(["second", "note"]);
    },
  );

  it("a loop that throws the last of its errors has all their steps tried on the next attempt", async () => {
    const { effects, call } = services({ 1: [502], 2: [502], 3: [502] });
    const { warden, id } = await runJob(await store.create(), {
      async run(_, { step }) {
        const errors = [];
        for (const user of [1, 2, 3]) await step(`Mail ${user}`, call(user)).catch((error) => errors.push(error));
        if (errors.length > 0) throw errors.at(-1);
      },
    });
    expect([(await ended(warden, id)).attempts.length, effects]).toEqual([2, [1, 2, 3]]);
  });

  it("a step that may heal is tried again after a snooze", async () => {
    const { effects, call } = services({ poll: [503] });
    const { warden, id } = await runJob(await store.create(), {
      async run(_, ctx) {
        const [poll] = await Promise.allSettled([ctx.step("Poll", call("poll"))]);
        await ctx.step("Note", call("note"));
        if (poll.status === "rejected") return ctx.snooze(0);
      },
    });
    expect([(await ended(warden, id)).state, effects]).toEqual(["succeeded", ["note", "poll"]]);
  });

  it("a failure that the handler passes on as transient is tried again", async () => {
    const { effects, call } = services({ find: [404] });
    const { warden, id } = await runJob(await store.create(), {
      run: (_, { step }) =>
        step("Find", call("find")).catch((cause) => Promise.reject(new TransientError("not there yet", { cause }))),
    });
    expect([(await ended(warden, id)).state, effects]).toEqual(["succeeded", ["find"]]);
  });

  it("a race has the same winner", async () => {
    const [winners, slow] = [[], gate()];
    const { warden, id } = await runJob(await store.create(), {
      async run(_, ctx) {
        const quotes = [ctx.step("Slow", () => slow.promise.then(() => "slow")), ctx.step("Quick", () => "quick")];
        winners.push(await Promise.race(quotes));
        slow.open();
        await Promise.all(quotes);
        if (ctx.attempt === 1) throw http(502);
      },
    });
    await warden.reached(id, "succeeded");
    expect(winners).toEqual(["quick", "quick"]);
  });

  it("a step that lost a race against a timer does not lead the retry down the other branch", async () => {
    const { effects, call } = services({ apology: [502] });
    const [started, late] = [gate(), gate()];
    const { warden, id } = await runJob(await store.create(), {
      async run(_, ctx) {
        const reserving = ctx.step("Reserve", () => {
          started.open();
          return late.promise.then(() => true);
        });
        const timer = ctx.attempt === 1 ? started.promise : new Promise(() => {});
        if (await Promise.race([reserving, timer])) return ctx.step("Ship", call("ship"));
        await ctx.step("Refund", call("refund"));
        late.open();
        await reserving;
        await ctx.step("Apologise", call("apology"));
      },
    });
    expect([(await ended(warden, id)).deadReason, effects]).toEqual(["review", ["refund"]]);
  });

  it.for([
    ["all users", 502, (users) => users],
    ["the users that are left", 502, (users, sent) => users.filter((user) => !sent.includes(`send ${user}`))],
    ["all users, requeued after a refusal", 401, (users) => users],
  ])("a loop over %s that collects its errors goes on", async ([, status, pick]) => {
    const { effects, call } = services({ "render 2": [status] });
    const { warden, id } = await runJob(await store.create(), {
      async run(_, ctx) {
        const errors = [];
        for (const user of pick([1, 2, 3], effects)) {
          await ctx
            .step(`Render ${user}`, call(`render ${user}`))
            .then(() => ctx.step(`Send ${user}`, call(`send ${user}`)))
            .catch((error) => errors.push(error));
        }
        if (errors.length > 0) throw new (status === 401 ? PermanentError : TransientError)(`${errors.length} failed`);
        await ctx.step("Report", call("report"));
      },
    });
    if ((await ended(warden, id)).deadReason === "permanent") await warden.dead.requeue({ all: true });
    await warden.reached(id, "succeeded");
    expect(effects.filter((effect) => !effect.startsWith("render"))).toEqual(["send 1", "send 3", "send 2", "report"]);
  });
});

describeStores("a deploy that renames a step", (store) => {
  /** Leaves a job that has finished "Charge" and waits for a retry. */
  async function charged() {
    const [database, keys] = [await store.create(), []];
    const { warden, worker, id } = await runJob(database, {
      retry: { backoff: ["1h"] },
      async run(_, ctx) {
        await ctx.step("Charge", () => "ch_1");
        await ctx.step("Receipt", ({ idempotencyKey }) => Promise.reject(keys.push(idempotencyKey) && http(502)));
      },
    });
    await warden.reached(id, (job) => job.state === "queued" && job.attempts.length === 1);
    await worker.stop();
    await warden.jobs.restart(id);
    return { database, id, keys };
  }

  it.for([
    ["markDone", []],
    ["runAgain", ["charge"]],
  ])("stops the job for review, and asks once: %s", async ([answer, expected]) => {
    const { database, id } = await charged();
    const { effects, call } = services({});
    const warden = await takeOver(database, {
      async run(_, ctx) {
        await ctx.step("Charge card", call("charge"));
        await ctx.step("Thank", call("thanks"));
      },
    });
    const job = await ended(warden, id);
    expect([job.deadReason, effects]).toEqual(["review", []]);
    expect(job.attempts[1].error.message).toContain('formerly: "Charge"');
    await warden.jobs.restart(id, { [answer]: true });
    await warden.reached(id, "succeeded");
    expect(effects).toEqual([...expected, "thanks"]);
  });

  it("with formerly a finished step keeps its result, and an unfinished one its idempotency key", async () => {
    const { database, id, keys } = await charged();
    const warden = await takeOver(database, {
      run: async (_, ctx) => [
        await ctx.step("Charge card", () => "ch_2", { formerly: "Charge" }),
        await ctx.step("Send receipt", (step) => step.idempotencyKey === keys[0], { formerly: ["Bill", "Receipt"] }),
      ],
    });
    expect((await ended(warden, id)).result).toEqual(["ch_1", true]);
  });

  it("a step that is added after the finished ones just runs", async () => {
    const { database, id } = await charged();
    const warden = await takeOver(database, {
      run: (_, { step }) => Promise.all([step("Log", () => "logged"), step("Charge", () => "ch_2")]),
    });
    expect((await ended(warden, id)).result).toEqual(["logged", "ch_1"]);
  });

  it("a loop with a step for each page resumes from its checkpoint", async () => {
    const [database, { effects, call }] = [await store.create(), services({ 2: [502] })];
    async function run(_, ctx) {
      for (let page = ctx.checkpoint ?? 0; page < 4; page++) {
        await ctx.step(`Page ${page}`, call(page));
        ctx.progress({ checkpoint: page + 1 });
      }
    }
    const { warden, worker, id } = await runJob(database, { retry: { backoff: ["1h"] }, run });
    await warden.reached(id, (job) => job.state === "queued" && job.attempts.length === 1);
    await worker.stop();
    await warden.jobs.restart(id);
    await takeOver(database, { run: (input, ctx) => run(input, ctx) });
    expect([(await ended(warden, id)).state, effects]).toEqual(["succeeded", [0, 1, 2, 3]]);
  });

  it("is noticed in a helper's file, with the handler unchanged", async () => {
    const [database, cwd] = [await store.create(), tempDir()];
    writeFileSync(
      join(cwd, "jobwarden.config.mjs"),
      `import { defineJob } from "jobwarden";
       import { charge } from "./charge.mjs";
       export default { database: ${JSON.stringify(database.url)}, jobs: [defineJob({ name: "job", async run(_, ctx) {
         await charge(ctx);
         return ctx.snooze("1h");
       } })] };`,
    );
    const deploy = (name) => {
      writeFileSync(join(cwd, "charge.mjs"), `export const charge = (ctx) => ctx.step("${name}", () => {});`);
      return spawnCli(["work", "--once"], { cwd }).exited;
    };
    const [id, warden] = [await enqueueElsewhere(database), openWarden(database)];
    await deploy("Charge");
    await warden.jobs.restart(id);
    await deploy("Charge card");
    expect((await warden.getJob(id)).deadReason).toBe("review");
  });
});

describeStores("a onceKey that a step of another name has used", (store) => {
  async function second(options) {
    const keys = [];
    const { warden, job, id } = await runJob(await store.create(), {
      run: (name = "Charge", ctx) =>
        ctx.step(name, (step) => keys.push(step.idempotencyKey) && name, {
          onceKey: "order-1042",
          ...(name !== "Charge" && options),
        }),
    });
    await warden.reached(id, "succeeded");
    return { warden, keys, job: await ended(warden, (await warden.enqueue(job, "Refund")).id) };
  }

  it("stops the job for review, and a person can let it run under a key of its own", async () => {
    const { warden, keys, job } = await second({});
    expect([job.deadReason, keys.length]).toEqual(["review", 1]);
    expect(job.attempts[0].error.message).toContain('the step "Charge" of job');
    await warden.jobs.restart(job.id, { runAgain: true });
    expect([(await warden.reached(job.id, "succeeded")).result, new Set(keys).size]).toEqual(["Refund", 2]);
  });

  it("is the step's own under formerly", async () => {
    const { keys, job } = await second({ formerly: "Charge" });
    expect([job.result, keys.length]).toEqual(["Charge", 1]);
  });
});

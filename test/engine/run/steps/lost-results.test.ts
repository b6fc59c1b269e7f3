import { Sequelize } from "sequelize";
import { expect, it } from "vitest";
import { assertOk, TransientError } from "../../../../src/index.js";
import { describeStores } from "../../../support/databases.js";
import { outcomesOf } from "../../wardens.js";
import { runJob } from "./workers.js";

class Decimal {
  #digits;
  constructor(digits) {
    this.#digits = digits;
  }
  get digits() {
    return this.#digits;
  }
}

describeStores("a step's result that cannot be stored", (store) => {
  /** The first attempt fails between the step and `use`. */
  async function retried(make, use, { step = {}, job = {} } = {}) {
    let calls = 0;
    const { warden, id } = await runJob(await store.create(), {
      ...job,
      async run(_, ctx) {
        const result = await ctx.step("Make", () => (++calls ? make() : null), step);
        if (ctx.attempt === 1) throw new TransientError("503");
        return use(result, ctx);
      },
    });
    const ended = await warden.reached(id, (job) => job.endedAt);
    return { ...ended, calls };
  }

  it("does not repeat its step while nobody reads it", async () => {
    const job = await retried(
      () => new Response("sent"),
      (response) => [Boolean(response), typeof response, Array.isArray(response)],
    );
    expect(job).toMatchObject({ calls: 1, result: [true, "object", false] });
  });

  const answer = () => Object.assign(new (class Result {})(), { rows: [{ id: 7, token: "t0p-s3cret" }], parse() {} });
  const User = new Sequelize({ dialect: "postgres" }).define("user", {});

  it.for([
    ["a query's result", answer, ({ rows }) => rows[0].token === "t0p-s3cret" && rows[0].id, 7],
    ["a Response", () => new Response("", { status: 201 }), (response) => assertOk(response).status, 201],
    ["a model in a list", () => [User.build({ id: 7 }), true], ([user, made]) => made && user.id, 7],
  ])("the data in %s is kept, so reading it repeats nothing", async ([, make, use, result]) => {
    expect(await retried(make, use)).toMatchObject({ state: "succeeded", calls: 1, result });
  });

  it.for([
    ["900 kB of bytes", () => Buffer.alloc(900_000), (file) => ArrayBuffer.isView(file) && file.length, 900_000],
    ["a long text", () => "x".repeat(2_000_000), (text) => typeof text, "string"],
    ["a Decimal", () => new Decimal("9.90"), (sum) => sum instanceof Decimal && sum.digits, "9.90"],
    ["a list of them", () => [new Decimal("1")], (list) => Array.isArray(list) && list[0].digits, "1"],
    [
      "one that a step hands on",
      () => new Decimal("1"),
      (sum, ctx) => ctx.step("Wrap", () => [sum]).then(([one]) => one.digits),
      "1",
    ],
  ])("%s is made again when a retry reads it", async ([, make, use, result]) => {
    expect(await retried(make, use)).toMatchObject({ state: "succeeded", calls: 2, result });
  });

  it('under retry "payment" a plain step is not run again for its result', async () => {
    let calls = 0;
    const { warden, id } = await runJob(await store.create(), {
      retry: "payment",
      async run(_, ctx) {
        const sum = await ctx.step("Charge", () => new Decimal(String(++calls)));
        return ctx.checkpoint ? sum.digits : (ctx.progress({ checkpoint: 1 }) ?? ctx.snooze(0));
      },
    });
    await warden.reached(id, "dead");
    expect(calls).toBe(1);
  });

  it("a read that the handler catches gives no wrong answer, and costs no attempt", async () => {
    const digitsOf = (sum) => {
      try {
        return sum.digits;
      } catch {
        return "0";
      }
    };
    const job = await retried(
      () => new Decimal("9.90"),
      (sum, ctx) => ctx.step("Total", () => digitsOf(sum)),
      { job: { retry: { maxAttempts: 2, backoff: [0] } } },
    );
    expect([job.result, outcomesOf(job)]).toEqual(["9.90", ["failed", "snoozed", "succeeded"]]);
  });

  it.for([{ atMostOnce: true }, { onceKey: "sum" }])(
    "with %o the step stays done, and a person is asked",
    async (step) => {
      const job = await retried(
        () => new Decimal("9.90"),
        (sum) => sum.digits,
        { step },
      );
      expect([job.state, job.calls]).toEqual(["dead", 1]);
      expect(job.attempts[1].error.message).toMatch(/step "Make".*--mark-done --step Make --result/);
    },
  );
});

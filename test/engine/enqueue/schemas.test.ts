import { randomUUID } from "node:crypto";
import { expect, it, onTestFinished } from "vitest";
import { z } from "zod";
import { defineJob, InvalidInputError, PermanentError, TransientError } from "../../../src/index.js";
import { describeSqlite, describeStores } from "../../support/databases.js";
import { until } from "../../support/wait.js";
import { openWarden } from "../wardens.js";

const id = () => z.string().default(() => randomUUID());
const SSN = "078-05-1120";

/** A job that fails once, so that two attempts show what they were given. */
function twice(input, more = {}) {
  const seen = [];
  const job = defineJob({
    name: "order",
    input,
    retry: { backoff: [1] },
    run(given, ctx) {
      seen.push(given);
      if (ctx.attempt === 1) throw new TransientError("502");
    },
    ...more,
  });
  return { job, seen };
}

class Order {
  constructor(fields) {
    Object.assign(this, fields);
  }
}

describeSqlite("a schema's output", (store) => {
  it.each([
    ["a default", z.object({ n: z.number(), id: id() }), { n: 2 }],
    ["a transform", z.object({ n: z.number().transform((n) => n * 100), id: id() }), { n: 200 }],
    ["a transformed default", z.object({ n: z.number(), id: id().transform((each) => `#${each}`) }), { n: 2 }],
    ["a renamed field", z.object({ n: z.number() }).transform(({ n }) => ({ m: n, id: randomUUID() })), { m: 2 }],
    [
      "a value that cannot be stored",
      z.object({ n: z.number().transform((n) => new URL(`http://127.0.0.1/${n}`)), id: id() }),
      { n: new URL("http://127.0.0.1/2") },
    ],
    ["an instance", z.object({ n: z.number(), id: id() }).transform((each) => new Order(each)), { n: 2 }],
    ["an asynchronous transform", z.object({ n: z.number().transform(async (n) => n + 1), id: id() }), { n: 3 }],
  ])(
    "with %s is the same for the refs and every attempt, and what is stripped is not stored",
    async (_, schema, made) => {
      const { job, seen } = twice(schema, { refs: (input) => ({ order: input.id }) });
      const database = await store.create();
      const warden = openWarden(database, { jobs: [job] });
      const added = await warden.enqueue(job, { n: 2, ssn: SSN });
      expect(JSON.stringify(await database.query("select * from jobwarden.jobs"))).not.toContain(SSN);
      await warden.startWorker();

      const { refs } = await warden.reached(added.id, "succeeded");
      expect(seen).toEqual(Array(2).fill({ ...made, id: refs.order }));
    },
  );

  it("keeps a part that the schema passes on without reading all of it", async () => {
    class Wrapped {
      readonly #inner;
      constructor(inner) {
        this.#inner = inner;
      }
      get inner() {
        return { ...this.#inner };
      }
    }
    const loose = z.custom((value: { id: number }) => value.id > 0);
    const schema = z.object({ a: loose, b: loose }).transform(({ a, b }) => ({ c: a, d: new Wrapped(b) }));
    const { job, seen } = twice(schema);
    const warden = openWarden(await store.create(), { jobs: [job] });
    await warden.startWorker();
    const part = { id: 1, unread: true };

    await warden.reached((await warden.enqueue(job, { a: part, b: part })).id, "succeeded");
    expect([seen[1].c, seen[1].d.inner]).toEqual([part, part]);
  });

  it("that has a secret field masks the value under its given name too", async () => {
    const { job } = twice(z.object({ login: z.string() }).transform(({ login }) => ({ password: login })));
    const warden = openWarden(await store.create());

    const added = await warden.enqueue(job, { login: "swordfish" });
    expect((await warden.getJob(added.id)).input).toEqual({ login: "[redacted]" });
  });

  it("is awaited when the global Promise has been replaced", async () => {
    const validate = async (value) => (value.to ? { value } : { issues: [{ message: "to is required" }] });
    const { job, seen } = twice({ "~standard": { version: 1, vendor: "test", validate } });
    const warden = openWarden(await store.create(), { jobs: [job] });
    const native = Promise;
    globalThis.Promise = class extends native<never> {} as never;
    onTestFinished(() => void Object.assign(globalThis, { Promise: native }));

    await expect(warden.enqueue(job, {})).rejects.toThrow(InvalidInputError);
    await warden.startWorker();
    await warden.reached((await warden.enqueue(job, { to: "ada" })).id, "succeeded");
    expect(seen).toEqual(Array(2).fill({ to: "ada" }));
  });

  it("with a random default does not make a retry think that its batch has changed", async () => {
    const chunk = defineJob({ name: "chunk", input: z.object({ items: z.array(z.number()), id: id() }), run() {} });
    const parent = defineJob({
      name: "parent",
      retry: { backoff: [1] },
      async run(_, ctx) {
        await ctx.enqueueBatch(chunk, [1, 2, 3], { chunkSize: 2, map: (items) => ({ items }) });
        await ctx.enqueue(chunk, { items: [4] });
        if (ctx.attempt === 1) throw new TransientError("502");
      },
    });
    const warden = openWarden(await store.create(), { jobs: [chunk, parent] });
    await warden.startWorker();

    await warden.reached((await warden.enqueue(parent)).id, "succeeded");
    expect(await warden.jobs.list({ name: "chunk" })).toHaveLength(3);
  });
});

describeStores("a schema's output", (store) => {
  const cents = z.number().transform((euros) => euros * 100);

  it("reaches onDead, and a corrected input is transformed once and keeps its default", async () => {
    const seen = [];
    const job = defineJob({
      name: "pay",
      input: z.object({ amount: cents, id: id() }),
      run(input) {
        seen.push(input);
        if (input.amount > 500) throw new PermanentError("Too much.");
      },
      onDead: (input) => void seen.push(input),
    });
    const warden = openWarden(await store.create(), { jobs: [job] });
    await warden.startWorker();
    const dead = await warden.reached((await warden.enqueue(job, { amount: 9 })).id, "dead");
    // A requeue skips a job whose onDead is still on record as running.
    await until(async () => (await warden.jobs.list({ state: "succeeded" })).length === 1);

    await warden.dead.requeue({ ids: [dead.id], input: { ...dead.input, amount: 2, ssn: SSN } });
    expect((await warden.reached(dead.id, "succeeded")).input).toEqual({ amount: 2, id: dead.input.id });
    expect(seen).toEqual([900, 900, 200].map((amount) => ({ amount, id: dead.input.id })));
  });

  it("takes a deploy's new default once, and a deploy's refusal makes a dead letter", async () => {
    const database = await store.create();
    const old = twice(z.object({ amount: cents })).job;
    const [good, bad] = await openWarden(database).enqueueMany(old, [{ amount: 2 }, { amount: -2 }]);
    const { job, seen } = twice(z.object({ amount: z.number().positive().pipe(cents), id: id() }));
    const warden = openWarden(database, { jobs: [job] });
    await warden.startWorker();

    await warden.reached(good.id, "succeeded");
    expect((await warden.reached(bad.id, "dead")).attempts[0].error.message).toMatch(/is not valid/);
    expect(seen).toEqual(Array(2).fill({ amount: 200, id: seen[0].id }));
  });

  it("is made anew for each job of a schedule, and once", async () => {
    const { job, seen } = twice(z.object({ amount: cents, id: id() }));
    const schedules = { nightly: { job, input: { amount: 2, ssn: SSN }, every: "1d" } };
    const warden = openWarden(await store.create(), { jobs: [job], schedules });
    await warden.startWorker();
    for (const attempts of [2, 4]) {
      await warden.schedules.run("nightly");
      await until(async () => (await warden.jobs.list({ state: "succeeded" })).length === attempts / 2);
    }

    expect(seen).toEqual([0, 0, 2, 2].map((first) => ({ amount: 200, id: seen[first].id })));
    expect(seen[0].id).not.toBe(seen[2].id);
    expect((await warden.jobs.list())[0].input).toEqual({ amount: 2 });
  });
});

import { randomBytes, randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { z } from "zod";
import { defineJob } from "../../../../src/index.js";
import { describeStores } from "../../../support/databases.js";
import { openWarden } from "../../wardens.js";
import { countWrites } from "../steps/workers.js";

const random = z.string().default(() => randomUUID());
const hasEnded = ({ state }) => state === "succeeded" || state === "dead";

class Order {
  constructor(fields) {
    Object.assign(this, fields);
  }
}

describeStores("a finished waitFor with a schema", (store) => {
  /** The job waits for one event and then rests again and again. `resume` runs it once more, as after a deploy of that schema. */
  async function start(first, data, { by = "emit", database = undefined } = {}) {
    database ??= await store.create();
    const seen = [];
    let schema = first;
    async function run(_, ctx) {
      seen.push(await ctx.waitFor("Paid", "paid", { timeout: "1d", schema }));
      for (let n = 0; ; n++) await ctx.sleep(`Rest ${n}`, "1d");
    }
    const encryptionKeys = [randomBytes(32).toString("base64")];
    const warden = openWarden(database, { jobs: [defineJob({ name: "main", run })], encryptionKeys });
    if (by === "emit") await warden.emit("paid", data);
    await warden.startWorker();
    const { id } = await warden.enqueue("main", {});

    async function after(change) {
      const before = (await warden.getJob(id)).attempts.length;
      await change();
      return warden.reached(id, (job) => hasEnded(job) || (job.state === "suspended" && job.attempts.length > before));
    }
    function resume(next = schema) {
      schema = next ?? undefined;
      return after(() => warden.jobs.wake(id));
    }
    await warden.reached(id, "suspended");
    if (by === "deliver") await after(() => warden.jobs.deliver(id, data));
    return { warden, database, id, seen, resume, after };
  }

  test.for([
    ["a random default", z.object({ id: random })],
    ["a random transform", z.object({}).transform(() => ({ id: randomUUID(), at: new Date() }))],
    ["an async transform", z.object({}).transform(async () => ({ id: randomUUID() }))],
    [
      "a part that cannot be stored",
      z.object({}).transform(() => ({ id: randomUUID(), to: new URL("http://a.test") })),
    ],
    ["a class around a random default", z.object({ id: random }).transform((fields) => new Order(fields))],
  ])("gives the same at each resume, with %s", async ([, schema]) => {
    for (const by of ["emit", "deliver"]) {
      const { seen, resume } = await start(schema, {}, { by });
      await resume();
      await resume();
      expect(seen[0].id).toHaveLength(36);
      expect(seen).toStrictEqual(Array(3).fill(seen[0]));
    }
  });

  test.for([
    ["no schema", undefined],
    ["a schema that changed nothing", z.object({ total: z.number() })],
    ["a schema with a default", z.object({ total: z.number(), id: random })],
  ])("gives what %s gave, after a deploy has made it stricter or removed it", async ([, schema]) => {
    for (const by of schema ? ["emit", "deliver"] : ["emit"]) {
      const { seen, resume } = await start(schema, { total: 5 }, { by });
      expect((await resume(z.object({ total: z.number().min(10) }))).state).toBe("suspended");
      await resume(null);
      expect(seen).toEqual(Array(3).fill(seen[0]));
    }
  });

  test("gets a default that a deploy has added, and keeps that too", async () => {
    const { seen, resume } = await start(z.object({ total: z.number() }), { total: 5 });
    await resume(z.object({ total: z.number().transform((total) => total * 100), id: random }));
    await resume();
    expect(seen).toEqual([{ total: 5 }, { total: 5, id: expect.any(String) }, seen[1]]);
  });

  test("is a dead letter if a stricter schema cannot make again what could not be stored", async () => {
    const link = (text) => z.object({ to: text.transform((to) => new URL(to)) });
    const { resume } = await start(link(z.string()), { to: "http://a.test" });
    expect((await resume(link(z.string().startsWith("https")))).attempts.at(-1).error.type).toBe("InvalidEvent");
  });

  test("checks what is delivered in place of an event that it has refused", async () => {
    const link = (text) => z.object({ to: text.transform((to) => new URL(to)) });
    const { warden, id, resume, after } = await start(undefined, { to: "http://a.test" });
    await resume(link(z.string()));
    await resume(link(z.string().startsWith("https")));
    const job = await after(() => warden.jobs.deliver(id, { to: "http://b.test" }));
    expect([job.state, job.attempts.at(-1).error?.type]).toEqual(["dead", "InvalidEvent"]);
  });

  test("forgets what it gave once the job is restarted from it", async () => {
    const schema = z.object({ total: z.number(), id: random });
    const { warden, id, seen, resume, after } = await start(schema, { total: 1 }, { by: "deliver" });
    const restart = () => after(() => warden.jobs.restart(id, { fromStep: "Paid" }));
    await restart();
    await after(() => warden.jobs.deliver(id, { total: 2 }));
    await warden.emit("paid", { total: 2 });
    await restart();
    await resume();
    expect(seen.map(({ total }) => total)).toEqual([1, 2, 2, 2]);
    expect([new Set(seen.map((each) => each.id)).size, seen[3]]).toEqual([3, seen[2]]);
  });

  test("seals what its schema has made, and masks its secrets", async () => {
    const database = await store.create();
    const schema = z.object({ token: random });
    const tokens = [];
    async function run(_, ctx) {
      const { token } = await ctx.waitFor("Paid", "paid", { timeout: "1d", schema });
      tokens.push(token);
      throw new Error(`Refused ${token}`);
    }
    const jobs = [defineJob({ name: "main", retry: { maxAttempts: 2, backoff: [0] }, run })];
    const warden = openWarden(database, { jobs, encryptionKeys: [randomBytes(32).toString("base64")] });
    await warden.emit("paid", {});
    await warden.startWorker();
    const job = await warden.reached((await warden.enqueue("main", {})).id, "dead");
    expect(job.attempts.map(({ error }) => error.message)).toEqual(Array(2).fill("Refused [redacted]"));
    expect(JSON.stringify(await database.query("select * from jobwarden.journal"))).not.toContain(tokens[0]);
  });

  test("wins its race at each resume, though its schema is slow", async () => {
    const schema = z.object({}).refine(() => sleep(20, true));
    const winners = [];
    async function run(_, ctx) {
      const racers = [ctx.waitFor("Paid", "paid", { timeout: "1d", schema }), ctx.sleep("Too late", "1h")];
      winners.push(await Promise.race(racers.map((racer, index) => racer.then(() => index))));
      await Promise.all(racers);
      await ctx.sleep("Rest", "1d");
    }
    const warden = openWarden(await store.create(), { jobs: [defineJob({ name: "main", run })] });
    await warden.emit("paid", {});
    await warden.startWorker();
    const { id } = await warden.enqueue("main", {});
    for (const attempts of [1, 2]) {
      await warden.reached(id, (job) => job.state === "suspended" && job.attempts.length === attempts);
      await warden.jobs.wake(id);
    }

    await warden.reached(id, hasEnded);
    expect(winners).toEqual([0, 0, 0]);
  });

  test("costs no more writes than a wait without one", async () => {
    const counts = [];
    for (const schema of [undefined, z.object({ total: z.number() }), z.object({ id: random })]) {
      const database = await store.create();
      const writes = await countWrites(database);
      await (await start(schema, { total: 5 }, { database })).resume();
      counts.push(await writes("journal"));
    }
    // The start and the end of "Paid" and of "Rest 0", and the start of "Rest 1".
    expect(counts).toEqual([5, 5, 5]);
  });
});

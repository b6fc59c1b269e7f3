import { expect, test } from "vitest";
import { defineJob } from "../../../src/index.js";
import { describeStores } from "../../support/databases.js";
import { until } from "../../support/wait.js";
import { openWarden } from "../wardens.js";

describeStores("a call to a child with a key", (store) => {
  /** Each job calls the next of the path, whose letters are the keys. */
  async function walk(path: string, perKey: object) {
    const node = defineJob<string>({
      name: "node",
      perKey: { key: (rest) => rest[0], ...perKey },
      run: async (rest, ctx) => rest.length > 1 && ctx.callMany("Next", "node", [rest.slice(1)]),
    });
    const warden = openWarden(await store.create(), { jobs: [node] });
    await warden.startWorker();
    return { warden, id: (await warden.enqueue(node, path)).id };
  }

  test.each([
    ["aa", () => "this job"],
    ["abca", (id) => `job ${id}, which waits`],
  ])("is refused for good along %s, where a caller holds the ordered key", async (path, holder) => {
    const { warden, id } = await walk(path, { ordered: true });
    const dead = await until(async () => (await warden.jobs.list({ state: "dead" }))[0]);
    expect(await warden.getJob(dead.id)).toMatchObject({
      input: path.slice(-2),
      deadReason: "permanent",
      attempts: [{ error: { message: expect.stringContaining(`under the same key as ${holder(id)}`) } }],
    });
  });

  test("works under a cap of one, which a suspended parent does not hold", async () => {
    const { warden, id } = await walk("aaa", {});
    await warden.reached(id, "succeeded");
  });
});

describeStores("jobs of one ordered key", (store) => {
  test("run in the order of their inputs, from callMany, enqueueMany, enqueueStream and a batch", async () => {
    const seen: number[] = [];
    const step = defineJob<number[]>({
      name: "step",
      perKey: { key: () => "acme", ordered: true },
      run: ([number]) => void seen.push(number),
    });
    const numbers = Array.from({ length: 20 }, (_, index) => (index * 7) % 20);
    const inputs = (from: number) => numbers.slice(from, from + 5).map((number) => [number]);
    const parent = defineJob({ name: "parent", run: (_, ctx) => ctx.callMany("Steps", step, inputs(15)) });
    const warden = openWarden(await store.create(), { jobs: [step, parent] });
    await warden.enqueueMany(step, inputs(0));
    await warden.enqueueStream(step, inputs(5));
    await warden.enqueueBatch(step, numbers.slice(10, 15), { chunkSize: 1 });
    const { id } = await warden.enqueue(parent);
    await warden.startWorker();
    await warden.reached(id, "succeeded");
    expect(seen).toEqual(numbers);
  });

  test("get their ids in order across the pages of a long stream", async () => {
    const step = defineJob<number>({ name: "step", perKey: { key: (number) => number % 3, ordered: true } });
    const database = await store.create();
    const numbers = Array.from({ length: 2_100 }, (_, index) => 2_100 - index);
    await openWarden(database, { jobs: [step] }).enqueueStream(step, numbers);
    const stored = await database.query("select input from jobwarden.jobs order by id");
    expect(stored.map(({ input }) => Number(input))).toEqual(numbers);
  });
});

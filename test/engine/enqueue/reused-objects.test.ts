import { expect, test } from "vitest";
import { z } from "zod";
import { defineJob } from "../../../src/index.js";
import { describeStores } from "../../support/databases.js";
import { openWarden } from "../wardens.js";
import { numbers } from "./queues.js";

const CALLS = 40;
const expected = numbers(CALLS).map((n) => [n, new Date(n).toISOString(), String(n)]);

/** Starts all the calls with the same objects, and changes those in between. */
function callWithSameObjects(call) {
  const [input, options] = [{ row: { n: 0 }, at: new Date(0) }, { refs: { row: "" } }];
  return Promise.all(
    numbers(CALLS).map((n) => {
      input.row.n = n;
      input.at.setTime(n);
      options.refs.row = String(n);
      return call(input, options, n);
    }),
  );
}

async function stored(warden) {
  const jobs = await warden.jobs.list({ name: "child", limit: CALLS });
  return jobs.map(({ input, refs }) => [input.row.n, input.at, refs.row]).sort(([a], [b]) => a - b);
}

describeStores("a call whose caller goes on to change what it gave", (store) => {
  test.for([
    ["no schema", undefined],
    ["an asynchronous schema", z.any().refine(async () => true)],
  ])("warden.enqueue stores what was given, with %s", async ([, schema]) => {
    const child = defineJob({ name: "child", input: schema, run: ({ row }) => row.n });
    const warden = openWarden(await store.create(), { jobs: [child] });
    const answers = await callWithSameObjects((input, options) => warden.enqueue(child, input, options));
    await warden.startWorker();
    expect(await stored(warden)).toEqual(expected);
    const ended = await Promise.all(answers.map(({ id }) => warden.reached(id, "succeeded")));
    expect(ended.map(({ result }) => result)).toEqual(numbers(CALLS));
  });

  test("warden.enqueueMany loses nothing of a list that is emptied, while it looks a job up by name", async () => {
    const database = await store.create();
    const worker = openWarden(database, { jobs: [defineJob({ name: "child", run() {} })] });
    await worker.startWorker();
    const inputs = [1, 2, 3];
    const answers = openWarden(database).enqueueMany("child", inputs);
    inputs.length = 0;
    expect(await answers).toHaveLength(3);
  });

  test.for([
    ["ctx.enqueue", (ctx, input, options) => ctx.enqueue("child", input, options)],
    ["ctx.call", (ctx, input, options, n) => ctx.call(`Row ${n}`, "child", input, options)],
    ["ctx.callMany", (ctx, input, options, n) => ctx.callMany(`Row ${n}`, "child", [input], options)],
  ])("%s stores what was given", async ([, call]) => {
    const parent = defineJob({
      name: "parent",
      run: (_, ctx) => callWithSameObjects((...given) => call(ctx, ...given)),
    });
    const warden = openWarden(await store.create(), { jobs: [parent, defineJob({ name: "child", run() {} })] });
    const { id } = await warden.enqueue(parent);
    await warden.startWorker();
    await warden.reached(id, "succeeded");
    expect(await stored(warden)).toEqual(expected);
  });
});

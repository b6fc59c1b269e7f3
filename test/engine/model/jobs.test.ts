// Random operations against the real store and against a model that is small enough to be plainly right.
import fc from "fast-check";
import { expect, it } from "vitest";
import { defineJob, PermanentError, TransientError } from "../../../src/index.js";
import { describeStores } from "../../support/databases.js";
import { until } from "../../support/wait.js";
import { aborted, openWarden } from "../wardens.js";
import { Model } from "./model.js";

const target = fc.nat(7);
const operation = fc.oneof(
  {
    weight: 5,
    arbitrary: fc.record({
      kind: fc.constant("enqueue"),
      key: fc.constantFrom(undefined, "a", "a", "b"),
      replace: fc.boolean(),
      delayed: fc.constantFrom(false, false, true),
      priority: fc.nat(2),
    }),
  },
  {
    weight: 5,
    arbitrary: fc.record({
      kind: fc.constant("end"),
      how: fc.constantFrom("succeed", "succeed", "transient", "permanent", "snooze", "dismiss"),
    }),
  },
  { weight: 4, arbitrary: fc.record({ kind: fc.constantFrom("cancel", "restart", "requeue", "dismiss"), target }) },
  { weight: 1, arbitrary: fc.record({ kind: fc.constantFrom("pause", "resume", "resume") }) },
);

/** A job type of its own that runs one job at a time, each until it is told how to end. */
function puppet(name) {
  const waiting = new Map();
  const ends = {
    succeed: () => null,
    transient: () => Promise.reject(new TransientError("not now")),
    permanent: () => Promise.reject(new PermanentError("never")),
    snooze: (ctx) => ctx.snooze("1d"),
    dismiss: (ctx) => ctx.dismiss("no need"),
  };
  const job = defineJob({
    name,
    concurrency: 1,
    retry: { maxAttempts: Model.MAX_ATTEMPTS, backoff: ["1d"], deadline: "30d" },
    async run(_, ctx) {
      const told = new Promise((tell) => waiting.set(ctx.id, { tell, signal: ctx.signal }));
      const how = await Promise.race([told, aborted(ctx.signal).then(() => "succeed")]);
      return ends[how](ctx);
    },
  });
  return { job, waiting };
}

describeStores("random operations", (store) => {
  it("leave every job as the model says", { timeout: 180_000 }, async () => {
    const database = await store.create();
    let round = 0;
    const property = fc.asyncProperty(fc.array(operation, { minLength: 10, maxLength: 30 }), async (operations) => {
      const { job, waiting } = puppet(`job-${++round}`);
      const warden = openWarden(database, { jobs: [job], checkEvery: "1h" });
      const worker = await warden.startWorker({ concurrency: 50 });
      const model = new Model();
      const ids = [];
      const real = {
        async enqueue({ key, replace, delayed, priority }, input) {
          const onDuplicate = key && (replace ? "replace" : "keep");
          const options = { key, onDuplicate, priority, delay: delayed ? "1d" : 0 };
          const { id, created } = await warden.enqueue(job, input, options);
          if (created) ids.push(id);
          return { job: ids.indexOf(id), created };
        },
        cancel: async ({ target }) => (await warden.jobs.cancel(ids[target])).ids.length > 0,
        restart: async ({ target }) => (await warden.jobs.restart(ids[target])).restarted,
        requeue: async ({ target }) => (await warden.dead.requeue({ ids: [ids[target]] })).ids.length > 0,
        dismiss: async ({ target }) => (await warden.dead.dismiss({ ids: [ids[target]] })).ids.length > 0,
        pause: async () => void (await warden.pause({ job: job.name })),
        resume: async () => void (await warden.resume({ job: job.name })),
        end: ({ how, target }) => void waiting.get(ids[target]).tell(how),
      };
      const shown = async () =>
        (await warden.jobs.list({ name: job.name }))
          .reverse()
          .map(({ state, input, attempts }) => ({ state, input, outcomes: attempts.map(({ outcome }) => outcome) }));

      try {
        for (const [input, given] of operations.entries()) {
          const step = model.aim(given);
          if (!step) continue;
          // Jobs that fall due in the same millisecond start in the order of their ids, which the model cannot foresee.
          const lastDueAt = Date.now() + 1;
          await expect.poll(Date.now, { timeout: 10_000, interval: 1 }).toBeGreaterThan(lastDueAt);
          const starts = model.starts;
          const before = waiting.get(ids[model.running]);
          expect(await real[step.kind](step, input)).toEqual(model.apply(step, input));
          await expect.poll(shown, { timeout: 10_000, interval: 5 }).toEqual(model.view());
          if (model.starts > starts) await until(() => ![undefined, before].includes(waiting.get(ids[model.running])));
          for (const id of waiting.keys()) if (id !== ids[model.running]) waiting.delete(id);
        }
      } finally {
        await worker.stop({ timeout: 0 });
        await warden.close();
      }
    });
    await fc.assert(property, { numRuns: 15, endOnFailure: true });
  });
});

// A small application, and data of every kind for it. Committed fixtures were made from it, so it may only grow.
import { setTimeout as sleep } from "node:timers/promises";

/** Not a secret: it seals only this sample. */
export const sampleKey = Buffer.alloc(32, "sample").toString("base64");
export const sampleInput = {
  account: "acme",
  password: "correct-horse",
  at: new Date(0),
  total: 2n ** 64n,
  note: "é\0😀",
};

const LONG = "3650d";

/** With `troubled`, jobs fail, snooze or hang as their input says. `effects` gets what the handlers really do. */
export function sampleConfig({ defineJob, PermanentError, TransientError }, { troubled, effects = [], alerts = [] }) {
  const order = defineJob({
    name: "order",
    refs: ({ account }) => ({ account }),
    retry: { maxAttempts: 5, backoff: ["1d"], deadline: LONG },
    // A fixture is opened years later, and its running job must then be found lost, not timed out.
    timeouts: { hard: LONG },
    async run({ trouble, ...input }, ctx) {
      const effect = (step, value) => effects.push({ id: ctx.id, step }) && value;
      const session = await ctx.step("Log in", () => effect("Log in", { accessToken: "token-of-acme" }));
      await ctx.step("Charge", () => effect("Charge"), { atMostOnce: true, onceKey: `charge:${trouble}` });
      if (troubled) {
        ctx.progress({ done: 1, total: 2, checkpoint: { row: 1n } });
        if (trouble === "fail") throw new PermanentError("The account is closed.");
        if (trouble === "retry") throw new TransientError("The service is busy.");
        if (trouble === "dismiss") return ctx.dismiss("The card was declined.");
        if (trouble === "snooze") return ctx.snooze("1d");
        if (trouble === "hang") await sleep(600_000, undefined, { signal: ctx.signal });
      }
      effects.push({ id: ctx.id, input, session, checkpoint: ctx.checkpoint });
      return { sent: 1 };
    },
  });
  const chore = defineJob({ name: "chore", queue: "chores", run: (input) => void effects.push({ chore: input }) });
  return {
    jobs: [order, chore],
    schedules: { nightly: { job: chore, input: { from: "config" }, cron: "0 1 * * *", timeZone: "Europe/Berlin" } },
    monitors: { backup: { every: LONG, grace: "1h" } },
    retention: { succeeded: LONG, cancelled: LONG, dismissed: LONG, onceKeys: LONG },
    alerts: { groupWait: 0, channels: { oncall: { send: async (alert) => void alerts.push(alert) } } },
    encryptionKeys: [sampleKey],
    environment: "sample",
    workerTimeout: "3s",
    checkEvery: 50,
    logger: false,
  };
}

async function until(check) {
  for (const deadline = performance.now() + 40_000; !(await check()); await sleep(20)) {
    if (performance.now() > deadline) throw new Error(`The sample did not come to ${check}.`);
  }
}

/** Returns its worker, which has a job in its hands. */
export async function fillWithSample(warden, alerts) {
  const by = { by: "sample", reason: "to have one" };
  const add = async (trouble, options) =>
    (await warden.enqueue("order", { ...sampleInput, trouble }, { key: trouble, ...options })).id;
  const worker = await warden.startWorker({ concurrency: 10 });
  const reaches = { none: "succeeded", fail: "failed", retry: "failed", dismiss: "dismissed", snooze: "snoozed" };
  for (const [trouble, outcome] of Object.entries(reaches)) {
    const id = await add(trouble, { keepKeyFor: LONG });
    await until(async () => (await warden.getJob(id)).attempts[0]?.outcome === outcome);
  }
  const hanging = await add("hang");
  await until(async () => (await warden.getJob(hanging)).progress?.done === 1);
  await add("later", { delay: LONG, priority: 5 });
  await warden.jobs.cancel(await add("recalled", { delay: LONG }), by);

  await warden.pause({ queue: "chores" }, by);
  await warden.enqueueBatch("chore", [1, 2, 3], { chunkSize: 2, followUp: { job: "chore", input: { from: "batch" } } });
  await warden.schedules.set("tenant", { job: "chore", input: { password: "of-a-tenant" }, every: LONG }, by);
  await warden.schedules.run("tenant", by);
  await warden.monitors.ping("backup");
  await until(() => alerts.some(({ data }) => data.rule === "dead-letters"));
  const [incident] = await warden.incidents.list();
  await warden.incidents.ack(incident.id, by);
  return worker;
}

/** What people can see, less what changes with time alone. */
export async function viewOf(warden) {
  const only = (items, ...fields) => items.map((item) => Object.fromEntries(fields.map((name) => [name, item[name]])));
  return {
    jobs: (await warden.jobs.list()).map(({ health: _, ...job }) => job),
    schedules: only(await warden.schedules.list(), "name", "job", "source", "cron", "timeZone", "everyMs", "state"),
    monitors: only(await warden.monitors.list(), "name"),
    batches: await warden.listBatches(),
    incidents: only(
      await warden.incidents.list(),
      "id",
      "rule",
      "subject",
      "state",
      "count",
      "summary",
      "acknowledged",
    ),
    audit: await warden.audit(),
  };
}

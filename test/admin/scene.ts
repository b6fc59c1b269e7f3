import { onTestFinished } from "vitest";
import { type Alert, type Config, createWarden, defineJob, PermanentError } from "../../src/index.js";
import type { TestStore } from "../support/databases.js";
import { gate, until } from "../support/wait.js";

export type Mail = { account?: string; [field: string]: unknown };
type Handler = NonNullable<Parameters<typeof defineJob<Mail>>[0]["run"]>;

export const refuse: Handler = () => {
  throw new PermanentError("The provider refused the key");
};

export function openWarden(database: string, config: Config = {}) {
  const warden = createWarden({ database, logger: false, ...config });
  onTestFinished(() => warden.close());
  return warden;
}

/** A warden with one job, "mail", whose handler the test swaps. At first it fails for good. */
export async function scene(
  store: TestStore,
  options: Partial<Parameters<typeof defineJob<Mail>>[0]> = {},
  config: Config = {},
) {
  const database = await store.create();
  const calls: { id: string; input: Mail; attempt: number; idempotencyKey: string }[] = [];
  let handler = refuse;
  const mail = defineJob<Mail>({
    name: "mail",
    refs: ({ account }) => ({ account }),
    owner: "Support",
    firstAction: "Check the provider's key.",
    run(input, ctx) {
      calls.push({ id: ctx.id, input, attempt: ctx.attempt, idempotencyKey: ctx.idempotencyKey });
      return handler(input, ctx);
    },
    ...options,
  });
  const warden = openWarden(database.url, { ...config, jobs: [mail, ...(config.jobs ?? [])] });

  const reach = (id: string, state: string) =>
    until(async () => {
      const job = await warden.getJob(id);
      return job?.state === state && job;
    });

  /** Runs a worker until no job is due or running. */
  async function drain() {
    const worker = await warden.startWorker({ concurrency: 20 });
    const unfinished = "select 1 from jobwarden.jobs where worker is not null or run_at <= $1 limit 1";
    await until(async () => (await database.query(unfinished, [Date.now() + 1_000])).length === 0);
    await worker.stop();
  }

  async function enqueue(input: Mail = {}, enqueueOptions?: Parameters<typeof warden.enqueue>[2]) {
    return (await warden.enqueue(mail, input, enqueueOptions)).id;
  }

  return {
    database,
    warden,
    mail,
    calls,
    reach,
    drain,
    enqueue,
    handle(next: Handler) {
      handler = next;
    },
    /** Runs one job to its end, with no worker left afterwards. */
    async runOne(...given: Parameters<typeof enqueue>) {
      const id = await enqueue(...given);
      await drain();
      return id;
    },
    /** The same for jobs about the accounts a0, a1 and so on. */
    async runMany(count: number) {
      const inputs = Array.from({ length: count }, (_, index) => ({ account: `a${index}` }));
      const jobs = await warden.enqueueMany(mail, inputs);
      await drain();
      return jobs.map((job) => job.id);
    },
  };
}

/** Keeps a handler running. Call it after `scene`, so that it lets go before the warden closes. */
export function hold() {
  const held = gate();
  onTestFinished(() => held.open());
  return held;
}

export function idsOf(jobs: readonly { id: string }[]) {
  return jobs.map((job) => job.id);
}

/** A config whose alerts are sent at once, into `alerts`. */
export function listening() {
  const alerts: Alert[] = [];
  const channels = { team: { send: async (alert: Alert) => void alerts.push(alert) } };
  return { alerts, config: { checkEvery: 20, alerts: { groupWait: 0, channels } } };
}

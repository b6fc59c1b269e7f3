import { assertOk, defineJob } from "../../../src/index.js";
import { countRows } from "../../alerts/mailer.js";
import { times } from "../../engine/claim/gauge.js";
import { openWarden } from "../../engine/wardens.js";
import { startProxy } from "../../support/proxy.js";
import { startHttp } from "../../support/servers.js";
import { until } from "../../support/wait.js";

/** A job that calls a loopback service, and two wardens for it. `service.answer` gives the status for a job's input. */
export async function scene(store, options = {}) {
  const service = { answer: (_input): number | Promise<number> => 503, calls: [] };
  const server = await startHttp(async ({ json }) => {
    service.calls.push(json);
    return { status: await service.answer(json) };
  });
  const network = await startProxy(server.url);
  const definition = {
    name: "sync",
    retry: "none",
    breaker: { after: 3, probeEvery: 100 },
    refs: (input) => ({ account: String(input) }),
    owner: "Support",
    async run(input) {
      await assertOk(await fetch(network.url, { method: "POST", body: JSON.stringify(input) }));
    },
    ...options,
  };
  const job = defineJob(definition);
  const database = await store.create();
  const alerts = [];
  const config = { alerts: { groupWait: 0, channels: { test: { send: async (alert) => void alerts.push(alert) } } } };
  const wardens = times(2, () => openWarden(database, { ...config, jobs: [job] }));
  const [warden] = wardens;
  const limit = async () => (await database.query("select cap, every_ms, reason from jobwarden.runtime_limits"))[0];
  const ended = (state) => countRows(database, `finished where state = '${state}'`);
  return {
    service,
    network,
    definition,
    database,
    config,
    warden,
    limit,
    ended,
    told: () => alerts.filter(({ data }) => data.rule === "breaker-open"),
    start: (concurrency) => Promise.all(wardens.map((each) => each.startWorker({ concurrency }))),
    enqueue: (count) => warden.enqueueMany(job, [...Array(count).keys()]),
    opened: () => until(async () => (await limit())?.every_ms),
    closed: () => until(async () => !(await limit())),
    succeeded: (count) => until(async () => (await ended("succeeded")) === count),
    probed(count) {
      const wanted = service.calls.length + count;
      return until(() => service.calls.length >= wanted);
    },
  };
}

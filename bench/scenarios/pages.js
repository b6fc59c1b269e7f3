// How long each page of the dashboard waits for its answers, on a large database.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { startServer } from "../.build/dist/http/server.js";
import { channel, createWarden, defineJob } from "../.build/dist/index.js";
import { scaled } from "../inputs.js";
import { jobTypes, seedHistory } from "../seed-history.js";

const LOADS = 40;
const SHARED_SCRAPE_MS = 1_050;

/** Each page with its views, and each view with the requests that it sends together. A page counts as its slowest view. */
const pages = {
  attention: () => [["attention"]],
  incident: ({ incident }) => [[`incidents/${incident}`, `dead/groups?incident=${incident}`]],
  job: ({ deadJob, lastJob }) => [deadJob, lastJob].map((id) => [`jobs/${id}`, `jobs/${id}/why`]),
  search: () =>
    ["", "name=type-0", "state=succeeded", "state=queued", "name=type-7&state=dead", "ref=account%3Daccount-7"].map(
      (query) => [`jobs?${query}`],
    ),
  dead: () => [["dead/groups"], ["dead?name=type-0"]],
  queues: () => [["status", "limits"]],
  database: () => [["database?since=24h", "stats/series?since=24h"]],
  schedules: () => [["schedules", "monitors"]],
  charts: () => ["24h", "7d"].map((since) => [`stats?since=${since}`, `stats/series?since=${since}`, "changes"]),
  audit: () => [["audit"]],
};

export default {
  unit: "ms at p95",
  rounds: 1,
  ownQueue: true,
  timeoutMinutes: 10,
  contenders: ["jobwarden-postgres", "jobwarden-sqlite"],
  cases: [{ label: "slowest page, uncached" }],
  extras: {
    ...Object.fromEntries(Object.keys(pages).map((page) => [page, page])),
    again: "slowest, cached",
    metrics: "/metrics",
  },

  async measure({ database, scale }) {
    const [finished, waiting, loads] = [1_000_000, 100_000, LOADS].map((amount) => scaled(amount, scale));
    const warden = await openSeeded(database, { finished, waiting });
    const incidents = await warden.incidents.list({ open: true });
    const incident = incidents.find(({ rule, subject }) => rule === "dead-letters" && subject === "type-0").id;
    const [{ id: deadJob }] = await warden.dead.list({ limit: 1 });
    const subjects = { incident, deadJob, lastJob: finished + waiting };
    await database.prepareForTiming();

    const uncached = {};
    const cached = [];
    for (const [page, viewsOf] of Object.entries(pages)) {
      for (const view of viewsOf(subjects)) {
        const paths = view.map((path) => `api/${path}`);
        const times = await repeat(loads, () =>
          withServer(warden, async (load) => [await load(paths), await load(paths)]),
        );
        uncached[page] = Math.max(uncached[page] ?? 0, p95(times.map(([first]) => first)));
        cached.push(p95(times.map(([, second]) => second)));
      }
    }
    const scrapes = await withServer(warden, (load) =>
      repeat(loads / 2, () => sleep(SHARED_SCRAPE_MS).then(() => load(["metrics"]))),
    );
    await warden.close();
    const figure = Math.max(...Object.values(uncached));
    return { figure, ...uncached, again: Math.max(...cached), metrics: p95(scrapes) };
  },
};

/** Its watchdog makes the statistics and the incidents from the seeded rows, and runs on as it does in `serve`. */
async function openSeeded(database, sizes) {
  const byType = (options) => Object.fromEntries(jobTypes.map(({ name }) => [`${name}-daily`, options(name)]));
  const warden = createWarden({
    database: database.url,
    jobs: jobTypes.map((type) => defineJob(type)),
    schedules: byType((job) => ({ job, every: "1d" })),
    monitors: byType(() => ({ every: "1d" })),
    alerts: { channels: { team: channel(() => {}) } },
    logger: false,
  });
  await warden.migrate();
  await seedHistory(database, sizes);
  await database.prepareForTiming();
  const seededAt = Date.now();
  await warden.startWatchdog();
  await repeat(50, () => warden.pause("queue-3").then(() => warden.resume("queue-3")));

  const isCaughtUp = async () => {
    const [{ pending }] = await database.query(`SELECT
      (SELECT count(*) FROM jobwarden.stats_state WHERE coalesce(rolled_to, 0) < ${seededAt - 60_000}) +
      (SELECT count(*) FROM jobwarden.finished WHERE state = 'dead' AND incident_id IS NULL) AS pending`);
    return Number(pending) === 0;
  };
  while (!(await isCaughtUp())) await sleep(1_000);
  const { succeeded, deadLetters } = (await warden.stats({ since: "7d" })).total;
  if (succeeded + deadLetters !== sizes.finished) throw new Error("The statistics do not hold every seeded job.");
  return warden;
}

/** A new server has no answers to share. `load` gives the time until the last byte of all the paths. */
async function withServer(warden, use) {
  const token = randomUUID();
  const tokens = [{ name: "bench", role: "viewer", token }];
  const server = await startServer(warden, { logger: console, host: "127.0.0.1", port: 0, tokens });
  const get = async (path) => {
    const answer = await fetch(`${server.url}/${path}`, { headers: { authorization: `Bearer ${token}` } });
    const text = await answer.text();
    if (!answer.ok || text.includes("jobwarden_up 0")) throw new Error(`${path} answered ${answer.status}: ${text}`);
  };
  // The first request builds the router.
  await get("api/session");
  const result = await use(async (paths) => {
    const startedAt = performance.now();
    await Promise.all(paths.map(get));
    return performance.now() - startedAt;
  });
  await server.close();
  return result;
}

async function repeat(times, run) {
  const results = [];
  while (results.length < times) results.push(await run());
  return results;
}

function p95(times) {
  return times.toSorted((a, b) => a - b)[Math.ceil(0.95 * times.length) - 1];
}

import { MINUTE } from "../../../src/base/duration.js";
import { parseTarget } from "../../../src/db/target.js";
import { openStore } from "../../../src/engine/schema/open.js";
import { emptyJobBucket, startOf } from "../../../src/features/stats/buckets.js";
import { binOf } from "../../../src/features/stats/histogram.js";
import { addBuckets } from "../../../src/features/stats/queries.js";
import { openWarden } from "../../engine/wardens.js";
import { until } from "../../support/wait.js";

/** A warden whose alerts go out at once, and whose incidents end as soon as their trouble has. */
export function openWatched(database, { rules = {}, ...config } = {}) {
  const alerts = [];
  const channels = { test: { send: async (alert) => void alerts.push(alert) } };
  const warden = openWarden(database, {
    environment: "production",
    encryptionKeys: false,
    ...config,
    alerts: { groupWait: 0, resolveAfter: 0, channels, rules },
  });
  const told = async (type, rule) => {
    const alert = await until(() => alerts.find((each) => each.type === type && each.data.rule === rule));
    return alert.data;
  };
  return {
    ...warden,
    alerts,
    opened: (rule) => told("incident.opened", rule),
    resolved: (rule) => told("incident.resolved", rule),
    incidentRules: async () => (await warden.incidents.list()).map(({ rule }) => rule),
  };
}

/** Makes the next round of the statistics due at the next check. An idle watchdog would wait for twelve. */
export function hurry(database) {
  return database.query("update jobwarden.stats_state set next_at = 0 where next_at > 0");
}

/** As `rounds`, one at each check. The test's own connection must not be in a transaction. */
export async function quickRounds(database, count = 3) {
  for (let left = count; left > 0; left--) {
    const before = await sampledAt(database);
    await until(() => hurry(database).then(async () => (await sampledAt(database)) > before));
  }
}

async function sampledAt(database) {
  return Number((await database.query("select sampled_at from jobwarden.stats_state"))[0].sampled_at);
}

/** Resolves after this many more rounds of the statistics, by when the findings of the first have been seen. */
export async function rounds(database, count = 3) {
  for (let left = count; left > 0; left--) {
    const before = await sampledAt(database);
    await until(async () => (await sampledAt(database)) > before);
  }
}

export async function withStore(database, use) {
  const quiet = () => {};
  const store = openStore(parseTarget(database.url), { debug: quiet, info: quiet, warn: quiet, error: quiet });
  try {
    return await use(store);
  } finally {
    await store.close();
  }
}

/** Stores history through the real roll-up's writer. No watchdog may be running yet. */
export function seed(database, buckets) {
  return withStore(database, (store) => store.write(() => addBuckets(buckets, Date.now())));
}

/** A minute in which `succeeded` jobs each took `ms`. */
export function jobMinute(name, agoMs, { succeeded = 0, ms = 100, queue = "default", ...rest }) {
  const body = { ...emptyJobBucket(queue), succeeded, retries: { 0: succeeded }, duration: { [binOf(ms)]: succeeded } };
  return { kind: "job", name, at: startOf(Date.now() - agoMs, MINUTE), body: { ...body, ...rest } };
}

export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/** Moves a time in the memory of the rounds back, as if the trouble had begun that much earlier. */
export async function backdate(database, field, byMs) {
  await until(async () => {
    const [{ memory }] = await database.query("select memory from jobwarden.stats_state");
    const pattern = new RegExp(`"${field}":(\\d+)`, "g");
    const moved = memory?.replace(pattern, (_, time) => `"${field}":${time - byMs}`);
    if (moved === undefined || moved === memory) return false;
    const update = "update jobwarden.stats_state set memory = $1 where memory = $2 returning 1";
    return (await database.query(update, [moved, memory])).length > 0;
  });
}

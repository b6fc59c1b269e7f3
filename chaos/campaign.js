// One run on one store: load and faults together, then calm, then the checks.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { check } from "./checks/all.js";
import { makeDisk } from "./disk.js";
import { readTables, TickHistory } from "./evidence.js";
import { faultStreams } from "./faults.js";
import { Load } from "./load.js";
import { until } from "./patience.js";
import { startPostgres } from "./postgres.js";
import { Managed } from "./processes.js";
import { seeded } from "./random.js";
import { startReceiver } from "./receiver.js";
import { startSqlite } from "./sqlite.js";

/** The largest has two claims under way at a time. */
const WORKER_SLOTS = [8, 24, 96];
const PRODUCERS = 2;
/** A killed sender keeps its alert for 20 s, and one that has failed often waits longer still. */
const CALM_MS = 150_000;

export async function runCampaign(plan) {
  const { store, seed, library, logFolder } = plan;
  const logFile = join(logFolder, `${store}.log`);
  const records = [];
  const progress = { acknowledged: 0, faults: new Map(), faultCount: 0 };
  const onRecord = (record) => {
    records.push(record);
    if (record.kind === "acknowledged") progress.acknowledged++;
  };

  const disk = makeDisk(plan.mounted);
  const receiver = await startReceiver(onRecord);
  const database = store === "postgres" ? await startPostgres(disk, join(logFolder, "server.log")) : startSqlite(disk);
  const managed = async (program, extra) => {
    const order = { library, store, url: await database.addUrl(), receiver: receiver.url, ...extra };
    return new Managed({ program, order, logFile, onRecord });
  };
  const workers = await Promise.all(WORKER_SLOTS.map((concurrency) => managed("worker.js", { concurrency })));
  const producers = await Promise.all(Array.from({ length: PRODUCERS }, () => managed("producer.js")));
  const scene = { workers, producers, database, disk, receiver };
  try {
    await Promise.all([...workers, ...producers].map((each) => each.ready));
    const history = new TickHistory();
    await storm(plan, scene, progress, { history, load: new Load(producers, seeded(seed)) });
    const calmSince = Date.now();
    const verdict = await calm(scene, store, () => history.read(database), { records, calmSince });
    return { ...progress, ...verdict };
  } finally {
    await Promise.all([...workers, ...producers].map((each) => each.retire("SIGKILL")));
    await Promise.all([database.stop(), receiver.close()]);
    disk.remove();
  }
}

/** Goes on until both the jobs and the faults are reached. The jobs keep pace with the faults. */
async function storm(plan, scene, progress, { history, load }) {
  let failed = false;
  const going = () => !failed && (progress.faultCount < plan.faults || progress.acknowledged < plan.jobs);

  async function inject(faults, index) {
    const random = seeded(plan.seed + 1 + index);
    for (const fault of random.deal(faults)) {
      await sleep(random.between(400, 1_600));
      if (!going()) return;
      await fault.inject(scene, random);
      progress.faults.set(fault.name, (progress.faults.get(fault.name) ?? 0) + 1);
      progress.faultCount++;
      plan.onProgress(progress);
    }
  }

  async function feed() {
    // About as many as the faults leave time for, so that each fault meets work under way.
    const perBeat = plan.jobs / plan.faults / 20;
    for (let due = 0; going(); await sleep(50)) {
      const planned = (plan.jobs * (progress.faultCount + 1)) / plan.faults;
      due += perBeat * (progress.acknowledged < planned ? 1.5 : 0.5);
      if (due - load.asked >= 1) load.add(Math.floor(due - load.asked));
    }
  }

  async function followTicks() {
    for (; going(); await sleep(2_000)) await until("the ticks", () => history.read(scene.database));
  }

  const parts = [...faultStreams(plan.store, scene.disk).map(inject), feed(), followTicks()];
  try {
    await Promise.all(parts);
  } finally {
    failed = true;
    await Promise.allSettled(parts);
  }
}

/** Also ends when the backlog has stopped shrinking. Reading all tables this often would hold up the workers' records. */
async function backlogGone(database, readTicks) {
  const sql = "select count(*) as backlog from jobwarden.jobs where name <> 'tick'";
  let [least, shrunkAt] = [Number.POSITIVE_INFINITY, performance.now()];
  while (least > 0 && performance.now() - shrunkAt < CALM_MS) {
    await sleep(500);
    await until("the ticks", readTicks);
    const [{ backlog }] = await until("the backlog", () => database.query(sql));
    if (Number(backlog) < least) [least, shrunkAt] = [Number(backlog), performance.now()];
  }
}

/** Work that is still under way looks like a violation, so the checks are repeated until none of that kind is left. */
async function calm({ database, producers }, store, readTicks, { records, calmSince }) {
  await Promise.all(producers.map((producer) => producer.retire("SIGKILL")));
  await backlogGone(database, readTicks);
  for (const deadline = performance.now() + CALM_MS; ; await sleep(1_000)) {
    // In this order, whatever a tick or a record speaks of is in the tables.
    const ticks = await until("the ticks", readTicks);
    const tables = await until("the tables", () => readTables(database, store));
    // The records of what the tables show may still be in their pipes.
    await sleep(200);
    const verdict = check({ records, ticks, calmSince, ...tables });
    const waiting = verdict.violations.some(({ mayHeal }) => mayHeal);
    const proven = verdict.violations.some(({ mayHeal }) => !mayHeal);
    if (!waiting || proven || performance.now() > deadline) return verdict;
  }
}

// One run on one store: load and faults together, two outages, then calm, then the checks.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { check } from "./checks/all.js";
import { makeDisk } from "./disk.js";
import { readTables, TickHistory } from "./evidence.js";
import { faultStreams } from "./faults.js";
import { Load } from "./load.js";
import { injectOutages } from "./outages.js";
import { until } from "./patience.js";
import { startPostgres } from "./postgres.js";
import { Managed } from "./processes.js";
import { seeded } from "./random.js";
import { startReceiver } from "./receiver.js";
import { startSqlite } from "./sqlite.js";

/** The largest has two claims under way at a time. */
const WORKER_SLOTS = [4, 8, 24, 96];
const PRODUCERS = 2;
const MOST_WAITING = 2_000;
/** How many faults may come before their share of the jobs. */
const MOST_FAULTS_AHEAD = 8;
/** A killed sender keeps its alert for 20 s, and one that has failed often waits longer still. */
const CALM_MS = 150_000;

export async function runCampaign(plan) {
  const { store, seed, library, logFolder } = plan;
  const logFile = join(logFolder, `${store}.log`);
  const records = [];
  const taken = new Set();
  const progress = { acknowledged: 0, faults: new Map(), faultCount: 0 };
  const onRecord = (record) => {
    records.push(record);
    if (record.kind === "acknowledged") progress.acknowledged++;
    if (record.kind === "started" || record.kind === "cancelled") taken.add(record.job);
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
    const load = new Load(producers, seeded(seed));
    await storm(plan, scene, progress, { history, taken, load });
    const beat = () => {
      load.add(2);
      return until("the ticks", () => history.read(database));
    };
    await injectOutages(scene, seeded(seed), { records, beat });
    const calmSince = Date.now();
    const { evidence, ...verdict } = await calm(scene, store, () => history.read(database), { records, calmSince });
    if (verdict.violations.length > 0) writeFileSync(join(logFolder, `${store}.json`), JSON.stringify(evidence));
    return { ...progress, ...verdict };
  } finally {
    await Promise.all([...workers, ...producers].map((each) => each.retire("SIGKILL")));
    await Promise.all([database.stop(), receiver.close()]);
    disk.remove();
  }
}

/** Goes on until both the jobs and the faults are reached. Each waits for the other, so that the jobs run amid the faults. */
async function storm(plan, scene, progress, { history, taken, load }) {
  let failed = false;
  let fedAt = performance.now();
  const reached = () => progress.faultCount >= plan.faults && progress.acknowledged >= plan.jobs;
  const going = () => !failed && !reached();
  const jobsBy = (faultCount) => (plan.jobs * faultCount) / plan.faults;

  async function inject(faults, index) {
    const random = seeded(plan.seed + 1 + index);
    for (const fault of random.deal(faults)) {
      await sleep(random.between(400, 1_600));
      while (going() && progress.acknowledged < jobsBy(progress.faultCount - MOST_FAULTS_AHEAD)) await sleep(100);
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
      if (performance.now() - fedAt > CALM_MS) throw new Error("The workers have stopped taking jobs. See the logs.");
      if (progress.acknowledged - taken.size > MOST_WAITING) continue;
      fedAt = performance.now();
      due += perBeat * (progress.acknowledged < jobsBy(progress.faultCount + 1) ? 1.5 : 0.5);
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
  const sql = "select count(*) as backlog from jobwarden.jobs where name <> 'tick' and suspended = 0";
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
    const evidence = { records, ticks, calmSince, ...tables };
    const verdict = check(evidence);
    const waiting = verdict.violations.some(({ mayHeal }) => mayHeal);
    const proven = verdict.violations.some(({ mayHeal }) => !mayHeal);
    if (!waiting || proven || performance.now() > deadline) return { ...verdict, evidence };
  }
}

import fc from "fast-check";
import { expect, it } from "vitest";
import { describeStores } from "../../support/databases.js";
import { storeOpener } from "./claim-stores.js";
import { callsOf, events, Simulation, START, setups } from "./simulation.js";

/** Longer than a reservation lasts, and than the slowest rate takes for a token. */
const PATIENCE_SECONDS = 6;
/** A bucket also holds the tokens of this much time, so that a late claim loses none. */
const LATENESS_MS = 25;

/** The caps that these running jobs would exceed, worked out from the setup alone. */
function exceededCaps({ queues, jobs, unreserved }, runningJobs) {
  const running = callsOf(runningJobs);
  const count = (test) => running.filter(test).length;
  const beyondReserves = (test) =>
    Object.entries(queues).reduce(
      (sum, [queue, { reserve }]) => sum + Math.max(count((job) => job.queue === queue && test(job)) - reserve, 0),
      0,
    );
  const caps = running.flatMap(({ name, queue, key, worker, call }) => [
    [`job ${name}`, jobs[name].concurrency, count((job) => job.name === name)],
    [`key ${key} of ${name}`, jobs[name].perKey || null, count((job) => job.name === name && job.key === key)],
    [`queue ${queue}`, queues[queue].concurrency, count((job) => job.queue === queue)],
    [`slots of ${worker.id}`, worker.sharedSlots, beyondReserves((job) => job.worker === worker)],
    [`call of ${name}`, jobs[name].collect?.max ?? 0, call?.length ?? 0],
    [`keys in a call of ${name}`, jobs[name].perKey === null ? null : 1, new Set(call?.map((job) => job.key)).size],
    ["global", unreserved, beyondReserves(() => true)],
  ]);
  return caps.filter(([, cap, used]) => cap !== null && used > cap).map(([what]) => what);
}

/** The rates that the starts from any one of them up to `now` exceed. */
function exceededRates({ queues, jobs }, starts, now) {
  return [...Object.entries(queues), ...Object.entries(jobs)].flatMap(([scope, { rate }]) => {
    const own = starts.filter(({ name, queue }) => name === scope || queue === scope);
    const allowedSince = (time) => rate.burst + ((now - time + LATENESS_MS) * rate.limit) / rate.perMs;
    return rate && own.some(({ startedAt }, index) => own.length - index > allowedSince(startedAt)) ? scope : [];
  });
}

/** The keys whose rates the starts from any one of them up to `now` exceed. */
function exceededKeyRates({ jobs }, starts, now) {
  return starts.flatMap(({ name, key, startedAt }) => {
    const rate = jobs[name].keyRate;
    const since = starts.filter((job) => job.name === name && job.key === key && job.startedAt >= startedAt);
    return rate && since.length > rate.burst + ((now - startedAt + LATENESS_MS) * rate.limit) / rate.perMs ? key : [];
  });
}

/** Whether the job's key lets it start now, apart from its cap and its rate. */
function keyAllows({ setup, waiting, running, dead, holds, clock }, { id, name, key, call }) {
  const { ordered } = setup.jobs[name];
  const ofKey = (jobs) => [...jobs.values()].filter((job) => job.name === name && job.key === key);
  const hold = key === "x" && holds.get(name);
  if (hold && (hold.until > clock.now || (hold.probing && ofKey(running).some((job) => !call?.includes(job)))))
    return false;
  const before = ordered ? [waiting, running, ...(ordered.skipDead ? [] : [dead])].flatMap(ofKey) : [];
  return before.every((job) => Number(job.id) >= Number(id));
}

/** The waiting jobs that some worker could run beside those that are running. */
function startable(simulation) {
  const { setup, workers, waiting, running } = simulation;
  const fits = (job, worker) =>
    worker.names.includes(job.name) && exceededCaps(setup, [...running.values(), { ...job, worker }]).length === 0;
  return [...waiting.values()]
    .filter((job) => keyAllows(simulation, job) && workers.some((worker) => fits(job, worker)))
    .map(({ id }) => id);
}

/** With no job ending, every worker polls once a second until no more can start. */
async function expectSlotsToFill(simulation) {
  let idleSeconds = 0;
  do {
    const before = simulation.starts.length;
    simulation.wait({ ms: 1_000 });
    for (const worker of simulation.workers.keys()) await simulation.claim({ worker, polls: true });
    idleSeconds = simulation.starts.length > before ? 0 : idleSeconds + 1;
  } while (idleSeconds < PATIENCE_SECONDS && startable(simulation).length > 0);
  expect(startable(simulation), "jobs that wait beside a free slot").toEqual([]);
}

describeStores("under random limits", (store) => {
  it("no cap, rate, order or hold is broken, and no slot that could be filled stays empty", {
    timeout: 180_000,
  }, async () => {
    const open = await storeOpener(store);
    const rounds = fc.array(fc.array(events, { minLength: 5, maxLength: 25 }), { minLength: 1, maxLength: 3 });
    const property = fc.asyncProperty(setups, rounds, async (setup, rounds) => {
      const clock = { now: START };
      const opened = await open(clock);
      const simulation = new Simulation(opened, clock, setup, () => {
        expect(exceededCaps(setup, [...simulation.running.values()]), "caps exceeded").toEqual([]);
        expect(exceededRates(setup, callsOf(simulation.starts), clock.now), "rates exceeded").toEqual([]);
        expect(exceededKeyRates(setup, callsOf(simulation.starts), clock.now), "keys' rates exceeded").toEqual([]);
      });
      simulation.beforeStart = (job) => expect(keyAllows(simulation, job), `the key of job ${job.id}`).toBe(true);
      try {
        await simulation.begin();
        for (const round of rounds) {
          for (const event of round) await simulation.apply(event);
          await expectSlotsToFill(simulation);
        }
        // The places that one worker frees must also reach the workers that were held back.
        for (let wave = 0; wave < 6 && simulation.running.size > 0; wave++) {
          for (const _ of simulation.running.keys()) await simulation.end({ job: 0, how: "succeed" });
          await expectSlotsToFill(simulation);
        }
      } finally {
        await opened.close();
      }
    });
    await fc.assert(property, { numRuns: 50 });
  });
});

// Random limits, workers and events. The workers use the real claim requests, and take turns so that a run can be repeated.

import fc from "fast-check";
import { sql } from "../../../src/db/sql.js";
import { run } from "../../../src/db/work.js";
import { parked } from "../../../src/engine/claim/keys/parking.js";
import { addTurns, wakeKeysOf } from "../../../src/engine/claim/keys/queries.js";
import { comparePositions } from "../../../src/engine/claim/lanes.js";
import { limitDefinitions } from "../../../src/engine/claim/limits/queries.js";
import { ClaimRequests } from "../../../src/engine/claim/requests.js";
import { slotsFor } from "../../../src/engine/claim/slots.js";
import { Unsent } from "../../../src/engine/claim/unsent.js";
import { publish } from "../../../src/engine/job/definitions.js";
import { ownJobDefaults } from "../../../src/engine/job/job-policy.js";
import { defaultQueuePolicy } from "../../../src/engine/job/queue-policy.js";
import { registerWorker } from "../../../src/engine/recover/workers.js";
import { lastingColumnNames } from "../../../src/engine/schema/job-tables.js";
import { times } from "./gauge.js";

export const START = 1_800_000_000_000;
export const names = ["a", "b", "c"];

const few = fc.integer({ min: 1, max: 4 });
const maybe = (arbitrary) => fc.oneof(fc.constant(null), arbitrary);
const rate = fc.oneof(
  { weight: 2, arbitrary: fc.constant(null) },
  fc.record({ limit: fc.constantFrom(1, 2, 4), perMs: fc.constant(1_000), burst: few }),
);
// Multiples of 125 ms are exact as fractions of a second, which is how both stores read their clocks.
const pauseMs = fc.constantFrom(125, 250, 500, 1_000, 3_000);
const plus = (base, more) => (more === null ? null : base + more);

const queue = fc
  .record({ reserve: fc.constantFrom(0, 0, 1, 2), concurrency: maybe(few), rate, priority: fc.nat(1) })
  .map((given) => ({ ...given, concurrency: plus(given.reserve, given.concurrency) }));
const jobType = fc
  .record({
    queue: fc.constantFrom("p", "q"),
    concurrency: maybe(few),
    perKey: fc.constantFrom(null, null, 1, 1, 2, false),
    keyRate: rate,
    ordered: fc.constantFrom(undefined, { skipDead: false }, { skipDead: true }),
    rate,
    collect: fc.oneof(
      { weight: 2, arbitrary: fc.constant(undefined) },
      fc.record({ max: few, waitMs: fc.constantFrom(0, 500, 2_000) }),
    ),
  })
  .map((given) => ({
    ...given,
    keyRate: given.perKey === null ? null : given.keyRate,
    ordered: given.perKey === 1 && !given.collect ? given.ordered : undefined,
  }));

/** `unreserved` is what the global cap, and `sharedSlots` what a worker, has on top of the queues' reserves. */
export const setups = fc.record({
  queues: fc.record({ p: queue, q: queue }),
  jobs: fc.record({ a: jobType, b: jobType, c: jobType }),
  unreserved: maybe(few),
  workers: fc.array(
    fc.record({ names: fc.subarray(names, { minLength: 1 }), sharedSlots: fc.integer({ min: 1, max: 6 }) }),
    {
      minLength: 1,
      maxLength: 3,
    },
  ),
});

export const event = (kind, fields) => fc.record({ kind: fc.constant(kind), ...fields });

export const events = fc.oneof(
  {
    weight: 3,
    arbitrary: event("enqueue", {
      name: fc.constantFrom(...names),
      priority: fc.constantFrom(0, 0, 1),
      key: fc.constantFrom(null, "x", "x", "y", "z"),
      count: fc.constantFrom(1, 2, 5, 12),
      // As an enqueue leaves a job that is due, with a turn of its own. Otherwise a claim has to park it.
      isParked: fc.boolean(),
      delayMs: fc.constantFrom(0, 0, 0, 500),
    }),
  },
  { weight: 4, arbitrary: event("claim", { worker: fc.nat(5), polls: fc.boolean() }) },
  {
    weight: 3,
    arbitrary: event("end", { job: fc.nat(20), how: fc.constantFrom("succeed", "succeed", "retry", "split", "die") }),
  },
  { weight: 3, arbitrary: event("refill", { worker: fc.nat(5) }) },
  { weight: 2, arbitrary: event("wait", { ms: pauseMs }) },
  { weight: 1, arbitrary: event("dismiss", { job: fc.nat(20) }) },
  { weight: 1, arbitrary: event("hold", { name: fc.constantFrom(...names), ms: pauseMs, probing: fc.nat(1) }) },
);

/** One job for each call, since that is what the limits count. */
export function callsOf(jobs) {
  return [...new Map([...jobs].map((job) => [job.call ?? job, job])).values()];
}

export class Simulation {
  /** By id. A job that has succeeded counts as running until its worker's next call, as it does in the database. */
  waiting = new Map();
  running = new Map();
  dead = new Map();
  /** By job name, the hold on its key "x". */
  holds = new Map();
  /** Every start, in order. */
  starts = [];
  #lastId = 0;

  /** `afterClaim` runs after each call to the store that could start a job. */
  constructor(store, clock, setup, afterClaim = () => {}) {
    Object.assign(this, { store, clock, setup, afterClaim });
    const policyOf = (name) => ({ ...ownJobDefaults, name, version: 1, ...setup.jobs[name] });
    this.policies = new Map(names.map((name) => [name, policyOf(name)]));
    this.workers = setup.workers.map((given, index) => {
      const reserves = new Map(
        given.names.map((name) => setup.jobs[name].queue).map((q) => [q, setup.queues[q].reserve]),
      );
      const slots = slotsFor(
        reserves,
        [...reserves.values()].reduce((sum, each) => sum + each, given.sharedSlots),
      );
      const requests = new ClaimRequests(store, new Map(given.names.map((name) => [name, policyOf(name)])), slots, []);
      return { ...given, id: `worker-${index}`, requests, unsent: new Unsent(), busy: new Set(), lastClaim: 0 };
    });
  }

  async begin() {
    const { queues, unreserved } = this.setup;
    const limits = limitDefinitions({
      globalConcurrency: plus(queues.p.reserve + queues.q.reserve, unreserved),
      queues: new Map(Object.entries(queues).map(([name, given]) => [name, { ...defaultQueuePolicy, ...given }])),
    });
    const jobs = [...this.policies].map(([name, body]) => ({ kind: "job", name, runs: true, body }));
    await this.store.write(() => publish("config", START, [...limits, ...jobs]));
    for (const { id } of this.workers) {
      await this.store.write(() =>
        registerWorker({ id, role: "worker", host: "test", pid: 1, slots: 1, timeoutMs: 1e9 }),
      );
    }
  }

  apply(event) {
    return this[event.kind](event);
  }

  wait({ ms }) {
    this.clock.now += ms;
  }

  async enqueue({ name, priority, key, count, delayMs, isParked }) {
    const { queue, perKey } = this.setup.jobs[name];
    const rank = isParked && key !== null && delayMs === 0 ? parked(priority) : priority;
    const runAt = this.clock.now + delayMs;
    for (const id of times(count, () => String(++this.#lastId))) {
      this.waiting.set(id, { id, name, queue, key, runAt, rank: priority });
      await this.execute(sql`
        insert into jobwarden.jobs (id, uuid, created_at, run_at, priority, rank, name, queue, input, group_key)
        values (${id}, ${id.padStart(8, "0").concat("-0000-4000-8000-000000000000")}, ${this.clock.now}, ${runAt},
          ${priority}, ${rank}, ${name}, ${queue}, 'null', ${perKey === null && rank === priority ? null : key})`);
      if (rank !== priority) await this.store.write(() => addTurns([{ name, key, rank, at: runAt }]));
    }
    this.#notify({ name, rank, runAt });
  }

  async end({ job: index, how }) {
    const unended = [...this.running.values()].filter((job) => !job.succeeded);
    const job = unended[index % unended.length];
    if (!job) return;
    if (how === "succeed") return this.#succeed(job);
    this.#vacate(job);
    if (how === "die") {
      this.dead.set(job.id, job);
      await this.execute(sql`
        insert into jobwarden.finished (${lastingColumnNames}, state, ended_at, attempts)
        select ${lastingColumnNames}, 'dead', 0, 1 from jobwarden.jobs where id = ${job.id}`);
      return this.execute(sql`delete from jobwarden.jobs where id = ${job.id}`);
    }
    const splits = how === "split" && job.call !== undefined;
    const retry = { ...job, call: undefined, runAt: splits ? job.runAt : this.clock.now + 250 };
    if (splits) await this.execute(sql`update jobwarden.jobs set split_size = ${1 + (index % 2)} where id = ${job.id}`);
    this.waiting.set(job.id, retry);
    await this.execute(
      sql`update jobwarden.jobs set worker = null, claim = null, rank = priority, run_at = ${retry.runAt} where id = ${job.id}`,
    );
    this.#notify(retry);
  }

  async dismiss({ job }) {
    const id = [...this.dead.keys()][job % this.dead.size];
    if (!this.dead.delete(id)) return;
    await this.store.write(() => wakeKeysOf([id]));
    await this.execute(sql`update jobwarden.finished set state = 'dismissed' where id = ${id}`);
  }

  async hold({ name, ms, probing }) {
    if (this.holds.has(name) || this.setup.jobs[name].perKey === null) return;
    const until = this.clock.now + ms;
    this.holds.set(name, { until, probing });
    await this.execute(sql`
      insert into jobwarden.key_holds (name, key, source, since, held_until, probing)
      values (${name}, 'x', 'breaker', 0, ${until}, ${probing})`);
  }

  /** All of a worker's jobs succeed, and it claims in the same call, as a busy worker does. */
  async refill({ worker }) {
    for (const job of this.workers[worker % this.workers.length].busy) this.#succeed(job);
    await this.claim({ worker, polls: false });
  }

  async claim({ worker: index, polls }) {
    const worker = this.workers[index % this.workers.length];
    const { id, requests, unsent, busy } = worker;
    if (polls || worker.lastClaim === 0) {
      const { tick } = requests;
      await requests.polled(await this.store.poll(id, worker.names), tick);
    }
    const successes = unsent.takeSuccesses(Number.POSITIVE_INFINITY);
    for (const success of successes) this.#vacate(this.running.get(success.id));
    const claim = ++worker.lastClaim;
    const request = {
      worker: id,
      claim,
      successes,
      spentClaims: unsent.takeSpentClaims([]),
      ...requests.make(this.clock.now, busy),
    };
    const answer = await this.store.completeAndClaim(request);
    answer.claimed.sort((a, b) => a.lane - b.lane || comparePositions(a, b));
    requests.answered(request, answer);
    if (answer.claimed.length > 0) unsent.claimed(claim, answer.claimed.length);
    const calls = new Map(answer.claimed.map(({ callId }) => [callId, callId === null ? undefined : []]));
    for (const claimed of answer.claimed) {
      if (!this.waiting.has(claimed.id)) throw new Error(`Job ${claimed.id} was claimed, and was not waiting.`);
      const job = { ...this.waiting.get(claimed.id), worker, claim, startedAt: this.clock.now };
      job.call = calls.get(claimed.callId);
      job.call?.push(job);
      this.beforeStart?.(job);
      this.waiting.delete(job.id);
      this.running.set(job.id, job);
      this.starts.push(job);
      busy.add(job);
    }
    this.afterClaim();
  }

  execute(statement) {
    return this.store.write(() => run(statement));
  }

  #succeed(job) {
    if (!job.succeeded) job.worker.unsent.add({ id: job.id, worker: job.worker.id, claim: job.claim, result: null });
    job.succeeded = true;
  }

  #vacate(job) {
    this.running.delete(job.id);
    job.worker.busy.delete(job);
    job.worker.requests.vacated(job);
    job.worker.unsent.ended(job.claim);
  }

  #notify({ name, rank, runAt }) {
    for (const worker of this.workers) {
      if (worker.names.includes(name)) worker.requests.hear({ name, rank, runAt, id: "0" });
    }
  }
}

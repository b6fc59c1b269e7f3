// The claim is written twice: in TypeScript for SQLite, and as a function of the server for PostgreSQL.
import fc from "fast-check";
import { expect, it } from "vitest";
import { sql } from "../../../src/db/sql.js";
import { rows } from "../../../src/db/work.js";
import { setLimit } from "../../../src/engine/claim/limits/queries.js";
import { describePostgres } from "../../support/databases.js";
import { storeOpener } from "./claim-stores.js";
import { event, events, names, Simulation, START, setups } from "./simulation.js";

/** Events that change what the stores answer, and under which the configured limits need not hold. */
const disturbances = fc.oneof(
  event("override", {
    scope: fc.constantFrom({ kind: "all", name: "" }, { kind: "queue", name: "p" }, { kind: "job", name: names[0] }),
    cap: fc.nat(3),
  }),
  event("takeAway", { job: fc.nat(20) }),
  event("chain", { job: fc.nat(20) }),
);

class DisturbedSimulation extends Simulation {
  override({ scope, cap }) {
    const rest = { everyMs: null, until: null, actor: null, reason: null, state: null };
    return this.store.write(() => setLimit({ ...scope, source: "override", cap, since: this.clock.now, ...rest }));
  }

  /** A running job is deleted behind its worker's back, so that its success is refused. */
  async takeAway({ job }) {
    const id = [...this.running.keys()][job % this.running.size];
    if (id) await this.execute(sql`delete from jobwarden.jobs where id = ${id}`);
  }

  /** A waiting job is made to wait for the one before it. */
  async chain({ job }) {
    const id = [...this.waiting.keys()][job % this.waiting.size];
    if (id) await this.execute(sql`update jobwarden.jobs set after_id = id - 1 where id = ${id}`);
    this.chained = true;
  }

  /**
   * Claims pass over such a job, which leaves it behind its lane's position until the next poll. Only PostgreSQL starts
   * at that position, so SQLite would find the job one poll sooner.
   */
  claim({ worker, polls }) {
    return super.claim({ worker, polls: polls || this.chained });
  }
}

/** Lists in an answer are in no particular order. */
function sorted(answer) {
  const inOrder = (list) => list.toSorted((a, b) => sortKey(a).localeCompare(sortKey(b)));
  const sortKey = (item) =>
    JSON.stringify([item.lane, item.name, item.rank, item.id ?? item.key ?? item, item.at, item.waitsFor]);
  return Object.fromEntries(
    Object.entries(answer).map(([name, each]) => [name, Array.isArray(each) ? inOrder(each) : each]),
  );
}

function* storedState() {
  return {
    limiters: yield* rows(sql`select key, empty_at, mark_name, mark_standing, marked_at from jobwarden.gates`),
    turns: yield* rows(sql`select name, key, rank, at, waits_for from jobwarden.key_turns`),
    rates: yield* rows(sql`select name, key, empty_at, forget_at from jobwarden.key_rates`),
    running: yield* rows(
      sql`select id, worker, claim, attempts, started_at, soft_ms, progress_ms, hard_ms, call_id from jobwarden.running`,
    ),
    finished: yield* rows(sql`select id, state, worker, claim, attempts, ended_at from jobwarden.finished`),
  };
}

/** A store that does everything on both, and fails when they differ. */
function compared(sqlite, postgres) {
  const same = async (what, call) => {
    const answer = await call(sqlite);
    expect(sorted(await call(postgres)), what).toEqual(sorted(answer));
    return answer;
  };
  return {
    read: sqlite.read,
    write: (work) => Promise.all([sqlite.write(work), postgres.write(work)]),
    poll: (worker, names) =>
      same("the poll", async (store) => ({ ...(await store.poll(worker, names)), undelivered: false, inbox: false })),
    async completeAndClaim(request) {
      const answer = await same(`the answer to ${JSON.stringify(request)}`, (store) => store.completeAndClaim(request));
      await same("what is stored", (store) => store.read(storedState));
      return answer;
    },
  };
}

describePostgres("given the same jobs and claim requests", (store) => {
  it("SQLite and PostgreSQL give the same answers and store the same", { timeout: 180_000 }, async () => {
    const [openSqlite, openPostgres] = [await storeOpener({ kind: "sqlite" }), await storeOpener(store)];
    const history = fc.array(fc.oneof({ weight: 12, arbitrary: events }, disturbances), {
      minLength: 10,
      maxLength: 80,
      size: "max",
    });
    const property = fc.asyncProperty(setups, history, async (setup, history) => {
      const clock = { now: START };
      const [sqlite, postgres] = [await openSqlite(clock), await openPostgres(clock)];
      try {
        const simulation = new DisturbedSimulation(compared(sqlite, postgres), clock, setup);
        await simulation.begin();
        // With work for everyone from the start, job types compete at the limiters that they share.
        for (const name of names) await simulation.enqueue({ name, priority: 0, key: "x", count: 12, delayMs: 0 });
        for (const event of history) await simulation.apply(event);
      } finally {
        await Promise.all([sqlite.close(), postgres.close()]);
      }
    });
    await fc.assert(property, { numRuns: 30 });
  });
});

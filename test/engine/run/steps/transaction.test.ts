import pg from "pg";
import { expect, it, onTestFinished } from "vitest";
import { defineJob, TransientError } from "../../../../src/index.js";
import { describePostgres, describeSqlite } from "../../../support/databases.js";
import { startProxy } from "../../../support/proxy.js";
import { gate, until } from "../../../support/wait.js";
import { never, openWarden, outcomesOf } from "../../wardens.js";
import { enqueueElsewhere, runJob, spawnWorker, takeOver } from "./workers.js";

const credit = "update account set balance = balance + 10";

describePostgres("ctx.transaction", (store) => {
  async function openBank() {
    const database = await store.create();
    await database.query("create table account as select 0 as balance");
    return { database, balance: async () => (await database.query("select balance from account"))[0].balance };
  }
  const crediting = (_, ctx) => ctx.transaction("Credit", async (client) => (await client.query(credit)).rowCount);

  it("an error rolls the writes back, and a retry after the commit gets the stored result", async () => {
    const { database, balance } = await openBank();
    const { warden, id } = await runJob(database, {
      async run(_, ctx) {
        const at = await ctx.transaction("Credit", async (client) => {
          await client.query("set transaction isolation level serializable");
          await client.query(credit);
          if (ctx.attempt === 1) throw new TransientError("inside");
          return new Date(ctx.attempt);
        });
        if (ctx.attempt === 2) throw new TransientError("after");
        return at.getTime();
      },
    });
    expect([(await warden.reached(id, "succeeded")).result, await balance()]).toEqual([2, 10]);
  });

  it("a crash between the commit and the next step does not repeat the writes", async () => {
    const { database, balance } = await openBank();
    const id = await enqueueElsewhere(database);
    // The process dies as the commit's reply arrives, before the worker can write anything more.
    await spawnWorker(
      database,
      `run: (_, ctx) => ctx.transaction("Credit", async (client) => {
        const query = client.query.bind(client);
        client.query = (statement) => query(statement).then((reply) => (reply.command === "COMMIT" ? crash() : reply));
        await query("${credit}");
        return "first";
      })`,
    ).died();
    const successor = await takeOver(database, { run: crediting });

    const job = await successor.reached(id, "succeeded");
    expect([job.result, outcomesOf(job), await balance()]).toEqual(["first", ["lost", "succeeded"], 10]);
  });

  it("the fence rolls back an attempt that does not know yet that it lost its job", async () => {
    const { database, balance } = await openBank();
    const ended = gate();
    await runJob(database, {
      run: (_, ctx) =>
        ctx
          .transaction("Credit", async (client) => {
            await client.query(credit);
            await database.query("update jobwarden.jobs set claim = claim + 1000000, run_at = run_at * 2");
          })
          .then(ended.open, ended.open),
    });
    expect([(await ended.promise).name, await balance()]).toEqual(["AbortError", 0]);
  });

  it.for(["alert", "review"])("a worker frozen in its transaction blocks nobody (onStuck: %s)", async (onStuck) => {
    const { database, balance } = await openBank();
    const id = await enqueueElsewhere(database);
    const victim = spawnWorker(
      database,
      `onStuck: "${onStuck}", run: (_, ctx) => ctx.transaction("Credit", async (client) => {
        await client.query("${credit}");
        await Promise.all([woken(), say("inside")]);
      })`,
    );
    await victim.said("inside");
    await victim.freeze();
    const reader = await takeOver(database, { onStuck, run: crediting });
    const job = await reader.reached(id, (job) => job.endedAt);
    await database.query("update account set balance = balance + 1");

    victim.kill("SIGCONT");
    await victim.said("cancelled or taken over");
    expect([job.state, await balance()]).toEqual(onStuck === "review" ? ["dead", 1] : ["succeeded", 11]);
    expect((await reader.getJob(id)).attempts).toEqual(job.attempts);
  });

  it.for(["was made", "was not made"])("a handler learns whether a commit without a reply %s", async (fate) => {
    const { database, balance } = await openBank();
    const proxy = await startProxy(database.url);
    const { id } = await runJob(proxy, {
      retry: "none",
      run: (_, ctx) =>
        ctx.transaction("Credit", async (client) => {
          const query = client.query.bind(client);
          client.query = (statement) => {
            if (statement.text !== "commit") return query(statement);
            if (fate === "was made") void proxy.loseReplyTo("commit -- of the step");
            else client.connection.stream.destroy();
            return query("commit -- of the step");
          };
          return (await query(credit)).rowCount;
        }),
    });
    const job = await openWarden(database).reached(id, (job) => job.endedAt);
    expect([job.state, job.result, await balance()]).toEqual(
      fate === "was made" ? ["succeeded", 1, 10] : ["dead", null, 0],
    );
  });

  it("a timeout rolls back code that ignores its signal, and frees its rows", async () => {
    const { database, balance } = await openBank();
    const { warden, id } = await runJob(database, {
      retry: "none",
      run: (_, ctx) => ctx.transaction("Credit", (client) => client.query(credit).then(never), { timeout: 300 }),
    });
    expect(outcomesOf(await warden.reached(id, "dead"))).toEqual(["timed-out"]);
    await database.query("update account set balance = balance + 1");
    expect(await balance()).toBe(1);
  });

  it.for([
    ["sends ROLLBACK", (client) => client.query("rollback"), "must not send COMMIT or ROLLBACK"],
    ["hides a failed statement", (client) => client.query("select 1/0").catch(() => {}), "is aborted"],
    ["returns a snooze", (_, ctx) => ctx.snooze(0), "its writes were rolled back"],
  ])("code that %s is not taken for done", async ([, misuse, message]) => {
    const { database, balance } = await openBank();
    const { warden, id } = await runJob(database, {
      retry: "none",
      run: (_, ctx) => ctx.transaction("Credit", (client) => client.query(credit).then(() => misuse(client, ctx))),
    });
    const job = await warden.reached(id, "dead");
    expect(job.attempts[0].error.message).toContain(message);
    expect([job.steps[0].endedAt, await balance()]).toEqual([null, 0]);
  });

  it.for([
    ["a promise", (client) => client.query("commit")],
    ["a callback", (client) => new Promise((resolve) => client.query({ text: "END" }, resolve))],
    ["a query object", async (client) => client.query(new pg.Query("commit and chain"))],
    ["one text", (client) => client.query(`select 1; rollback; ${credit}`)],
  ])("a helper that ends the transaction through %s commits nothing, whatever follows", async ([, end]) => {
    const endings = [() => Promise.reject(new TransientError("blip")), () => "done"];
    for (const ending of endings) {
      const { database, balance } = await openBank();
      async function code(client) {
        await client.query("begin");
        await client.query(credit);
        await end(client).catch(() => {});
        await client.query(credit);
        return ending();
      }
      const { warden, id } = await runJob(database, { run: (_, ctx) => ctx.transaction("Credit", code) });
      const job = await warden.reached(id, (job) => job.endedAt);
      expect([job.deadReason, job.attempts.length, await balance()]).toEqual(["permanent", 1, 0]);
      expect(job.attempts[0].error.message).toMatch(/must not send COMMIT or ROLLBACK.*were rolled back/);
    }
  });

  it.for(["returns", "throws"])("code that commits behind its client's back and %s stops for review", async (end) => {
    const { database, balance } = await openBank();
    async function code(client) {
      await pg.Client.prototype.query.call(client, `${credit}; commit`);
      if (end === "throws") throw new TransientError("blip");
    }
    const { warden, id } = await runJob(database, {
      run: (_, ctx) => ctx.transaction("Credit", code).catch(() => "caught"),
    });
    const job = await warden.reached(id, (job) => job.endedAt);
    expect([job.deadReason, job.attempts.length, await balance()]).toEqual(["review", 1, 10]);
    expect(job.attempts[0].error.message).toContain("may have committed");
    expect(JSON.stringify(await warden.why(id))).toContain("may have taken effect");
  });

  it("savepoints work, and the application gets its client back as it was", async () => {
    const { database, balance } = await openBank();
    const pool = new pg.Pool({ connectionString: database.url, max: 1 }).on("error", () => {});
    onTestFinished(() => pool.end());
    const run = (_, ctx) =>
      ctx.transaction("Credit", (client) =>
        client.query(`${credit}; savepoint part; ${credit}; rollback to part`).then(() => null),
      );
    const { warden, id } = await runJob(pool, { run });
    await warden.reached(id, "succeeded");
    await pool.query(`begin; ${credit}; commit`);
    expect(await balance()).toBe(20);
  });

  it("more transactions at once than there are connections all commit, with the jobs that they enqueue", async () => {
    const { database, balance } = await openBank();
    const receipt = defineJob({ name: "receipt" });
    const job = defineJob({
      name: "job",
      run: (_, ctx) =>
        ctx.transaction("Credit", (tx) => tx.query(credit).then(() => warden.enqueue(receipt, null, { tx }))),
    });
    const warden = openWarden(database, { jobs: [job, receipt] });
    await warden.enqueueMany(job, Array(25).fill(null));
    await warden.startWorker({ concurrency: 25 });
    await until(async () => (await warden.jobs.list({ state: "succeeded" })).length === 25);
    expect([await balance(), (await warden.jobs.list({ name: "receipt" })).length]).toEqual([250, 25]);
  });
});

describeSqlite("ctx.transaction", (store) => {
  it("is refused with the way out", async () => {
    const { warden, id } = await runJob(await store.create(), { run: (_, ctx) => ctx.transaction("Credit", () => 1) });
    expect((await warden.reached(id, "dead")).attempts).toMatchObject([
      { error: { step: "Credit", message: expect.stringContaining("needs PostgreSQL. On SQLite, use ctx.step") } },
    ]);
  });
});

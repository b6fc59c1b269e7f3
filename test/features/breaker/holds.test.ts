import { expect, test } from "vitest";
import { defineJob, HttpError } from "../../../src/index.js";
import { countRows } from "../../alerts/mailer.js";
import { times } from "../../engine/claim/gauge.js";
import { openWarden } from "../../engine/wardens.js";
import { describeStores } from "../../support/databases.js";
import { gate, until } from "../../support/wait.js";

const http = (status, headers = {}) => new HttpError(new Response(null, { status, headers }));
const perKey = { key: (input) => input.customer };
const refs = (input) => ({ customer: input.customer });

describeStores("holds", (store) => {
  async function scene(...definitions) {
    const database = await store.create();
    const jobs = definitions.map((each) => defineJob(each));
    const alerts = [];
    const config = { alerts: { groupWait: 0, channels: { test: { send: async (alert) => void alerts.push(alert) } } } };
    const wardens = times(2, () => openWarden(database, { ...config, jobs }));
    const count = (what) => countRows(database, what);
    return {
      database,
      jobs,
      alerts,
      count,
      warden: wardens[0],
      start: (concurrency) => Promise.all(wardens.map((each) => each.startWorker({ concurrency }))),
      succeeded: (total) => until(async () => (await count("finished where state = 'succeeded'")) === total),
    };
  }

  test("after a 429, no job of any type that names the service starts, until it is resumed", async () => {
    let [refusing, calls] = [true, 0];
    const run = () => {
      calls++;
      if (refusing) throw http(429, { "retry-after": "60" });
    };
    const { warden, jobs, start, succeeded, count } = await scene(
      { name: "embed", service: "openai", retry: "none", run },
      { name: "chat", service: "openai", retry: "none", perKey, breaker: { after: 1 }, run },
      { name: "other", run() {} },
    );
    const inputs = times(100, () => ({ customer: String(Math.random()) }));
    await warden.enqueueMany(jobs[0], inputs);
    await warden.enqueueMany(jobs[1], inputs);
    await start(4);
    await until(() => count("runtime_limits"));
    const { id } = await warden.enqueue(jobs[1], { customer: "late" });
    await warden.enqueueMany(jobs[2], inputs);
    await succeeded(100);

    expect(calls).toBeLessThanOrEqual(8);
    expect(await count("key_holds")).toBe(0);
    const named = 'The service \\"openai\\" has been held';
    for (const answer of [await warden.why(id), await warden.status(), await warden.limits.list()]) {
      expect(JSON.stringify(answer)).toContain(named);
    }
    refusing = false;
    expect((await warden.resume("embed")).facts[0]).toBe('Lifted the hold on the service "openai".');
    await succeeded(301);
    expect(await count("finished where attempts <> 1")).toBe(0);
  });

  test.each([
    ["service", { service: "openai" }, "runtime_limits"],
    ["key", { perKey: { ...perKey, concurrency: 3 } }, "key_holds"],
  ])("one job probes a %s, and its success releases the rest", async (_, options, table) => {
    let calls = 0;
    const probe = gate();
    const run = async () => {
      if (++calls === 1) throw http(429, { "retry-after-ms": "200" });
      if (calls === 2) await probe.promise;
    };
    const { warden, jobs, start, succeeded, count } = await scene(
      { name: "call", ...options, run },
      { name: "other", run() {} },
    );
    await warden.enqueue(jobs[0], { customer: "acme" });
    await start(4);
    await until(() => calls === 2);
    await warden.enqueueMany(
      jobs[0],
      times(20, () => ({ customer: "acme" })),
    );
    await warden.enqueue(jobs[1], null);
    await succeeded(1);
    expect(calls).toBe(2);

    probe.open();
    await succeeded(22);
    expect(await count(table)).toBe(0);
  });

  test("a dead customer's breaker holds that key alone, is one incident, and is erased with the customer", async () => {
    const dead = 'ac"me corp';
    const run = ({ customer }) => {
      if (customer === dead) throw http(503);
    };
    const { warden, jobs, start, succeeded, count, alerts, database } = await scene({
      name: "deliver",
      perKey,
      refs,
      breaker: { after: 2, probeEvery: "1h" },
      retry: { backoff: ["1h"] },
      run,
    });
    await warden.enqueueMany(
      jobs[0],
      [dead, "globex"].flatMap((customer) => times(10, () => ({ customer }))),
    );
    await start(4);
    await succeeded(10);
    await until(() => alerts.length > 0);

    expect(await count("attempts")).toBe(2);
    expect(await count("runtime_limits")).toBe(0);
    expect(alerts.map(({ data }) => data)).toMatchObject([
      {
        rule: "keys-held",
        summary: expect.stringContaining(
          `after unavailable (HTTP 503), 1 key is held: ${JSON.stringify(dead)} (10 jobs`,
        ),
        refs: [{ customer: dead }],
        firstAction: expect.stringContaining(`jobwarden resume --job deliver --key '${dead}'`),
      },
    ]);

    await warden.jobs.erase({ refs: { customer: dead } });
    await until(() => alerts.length > 1);
    for (const table of ["key_holds", "past_key_holds", "incidents", "outbox"]) {
      expect(JSON.stringify(await database.query(`select * from jobwarden.${table}`))).not.toContain("me corp");
    }
  });

  test("holds follow a renamed job type, and end when their option is removed", async () => {
    const run = ({ status }) => Promise.reject(http(status, { "retry-after": "3000" }));
    const { warden, jobs, count, database } = await scene(
      { name: "deliver", perKey, breaker: { after: 1 }, run },
      { name: "embed", service: "openai", run },
    );
    await warden.enqueue(jobs[0], { customer: "acme", status: 503 });
    await warden.enqueue(jobs[1], { status: 429 });
    await warden.workOnce();
    const deploy = (options) => {
      const send = defineJob({ name: "send", formerly: "deliver", perKey, ...options, run() {} });
      return openWarden(database, { jobs: [send, defineJob({ name: "embed", run() {} })] }).workOnce();
    };

    await deploy({ breaker: true });
    expect(await count("key_holds where name = 'send' and probing = 1")).toBe(1);
    expect([await count("jobs"), await count("runtime_limits")]).toEqual([1, 0]);
    await deploy({});
    expect([await count("jobs"), await count("key_holds")]).toEqual([0, 0]);
  });

  test("rows that hold nothing any more are pruned", async () => {
    const run = ({ status }) => Promise.reject(http(status, { "retry-after": "3000" }));
    const { warden, jobs, count, database } = await scene({ name: "deliver", perKey, breaker: true, run });
    await warden.enqueue(jobs[0], { customer: "counting", status: 401 });
    await warden.enqueue(jobs[0], { customer: "waiting", status: 429 });
    const { id } = await warden.enqueue(jobs[0], { customer: "gone", status: 429 });
    await warden.workOnce();
    expect([await count("key_holds"), await count("hold_starters")]).toEqual([3, 2]);
    await warden.jobs.cancel({ ids: [id] });
    await warden.pause("deliver");
    await database.query("update jobwarden.key_holds set since = 1, held_until = 2");

    await warden.workOnce();
    expect(await database.query("select key from jobwarden.key_holds")).toEqual([{ key: "waiting" }]);
    expect(await count("hold_starters")).toBe(1);
  });
});

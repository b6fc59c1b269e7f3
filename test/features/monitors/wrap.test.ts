import { expect, test } from "vitest";
import { openWarden } from "../../engine/wardens.js";
import { describePostgres, describeSqlite, describeStores } from "../../support/databases.js";
import { libraryUrl, spawnNode } from "../../support/processes.js";
import { startProxy } from "../../support/proxy.js";
import { until } from "../../support/wait.js";
import { kit } from "../../testing/kit.js";

const sometimes = (bad = false) => {
  if (bad) throw new Error("No luck at postgres://app:hunter2secret@db/app", { cause: new TypeError("socket closed") });
};

/** Calls it `count` times, and makes every `nth` call fail. */
function callOften(fn, count: number, nth: number) {
  for (let call = 1; call <= count; call++) {
    if (call % nth === 0) expect(() => fn(true)).toThrow("No luck");
    else fn();
  }
}

const typesOf = ({ alerts }) => alerts.map(({ type }) => type.replace("incident.", ""));

test("the function keeps its this, arguments, length, result and error, and stays sync", async () => {
  const { monitors, drain } = await kit({});
  const object = {
    base: 1,
    add: monitors.wrap("Add Up", function add(a, b) {
      return this.base + a + b;
    }),
  };
  expect([object.add(2, 3), object.add.length, object.add.name]).toEqual([6, 2, "add"]);
  expect(await monitors.wrap("later", async (value) => value)(object)).toBe(object);
  for (const thrown of [undefined, "text", Object.create(null), Symbol("odd"), { email: "ann@example.com" }]) {
    await expect(monitors.wrap("odd", () => Promise.reject(thrown))()).rejects.toBe(thrown);
    await drain();
  }
  let runs = 0;
  // biome-ignore lint/suspicious/noThenProperty: a query builder is like this
  expect(await monitors.wrap("query", () => ({ then: (resolve) => resolve(++runs) }))()).toBe(1);
  await expect(monitors.wrap("bull", () => Promise.reject(new Error("bullmq:movedToDelayed")))()).rejects.toThrow();
  await drain();

  const states = Object.fromEntries((await monitors.list()).map(({ name, state }) => [name, state]));
  expect(states).toEqual({ "add-up": "up", bull: "up", later: "up", odd: "down", query: "up" });
  expect((await monitors.get("odd"))?.runs.map(({ error }) => error)).toEqual([
    "Object",
    "Symbol(odd)",
    "Object",
    "text",
    "undefined",
  ]);
});

test("mistakes are refused when wrapping", async () => {
  const { monitors } = await kit({ monitors: { known: { every: "1d" } } });
  expect(() => monitors.wrap("sync", Promise.resolve())).toThrow("the function itself");
  expect(() => monitors.wrap("sync", sometimes, { evry: "1d" })).toThrow('"every"');
  expect(() => monitors.wrap("known", sometimes, { every: "1h" })).toThrow("is in the config");
});

test("failures now and then are one incident with a count, which ends after a quiet time", async () => {
  const warden = await kit({});
  const poll = warden.monitors.wrap("poll", sometimes);
  for (let round = 0; round < 6; round++) {
    callOften(poll, 101, 50);
    await warden.advance("10m");
  }
  expect(await warden.incidents.list()).toMatchObject([{ subject: "poll", count: 12, resolvedAt: null }]);
  await warden.advance("10m");
  expect(typesOf(warden).filter((type) => type !== "worsened")).toEqual(["opened", "resolved"]);
  expect(warden.alerts[0]?.data.lastError).toContain("caused by TypeError: socket closed");
  expect(JSON.stringify([warden.alerts, await warden.monitors.get("poll")])).not.toContain("hunter2secret");
});

test("time alone resolves nothing, and a success long after the failure does so at once", async () => {
  const warden = await kit({});
  const nightly = warden.monitors.wrap("nightly", sometimes);
  callOften(nightly, 2, 2);
  await warden.advance("3h");
  expect((await warden.monitors.get("nightly"))?.state).toBe("down");
  nightly();
  await warden.drain();
  expect((await warden.monitors.get("nightly"))?.state).toBe("up");
});

test("with a period, a handler that is never called or that hangs is announced, and a timely one is not", async () => {
  const warden = await kit({});
  warden.monitors.wrap("forgotten", sometimes, { every: "1h" });
  const timely = warden.monitors.wrap("timely", sometimes, { cron: "0 * * * *" });
  void warden.monitors.wrap("hangs", () => new Promise(() => {}), { finishWithin: "10m" })();
  for (let hour = 0; hour < 3; hour++) {
    await warden.advance("1h");
    timely();
  }
  const causes = (await warden.monitors.list()).map(({ name, down }) => [name, down?.cause]);
  expect(Object.fromEntries(causes)).toEqual({ forgotten: "never-pinged", hangs: "run-too-long", timely: undefined });
});

describeStores("a wrapped handler", (store) => {
  test("costs one write for many calls, and reaches a person with no watchdog anywhere", async () => {
    const database = await store.create();
    const warden = openWarden(database);
    const poll = warden.monitors.wrap("poll", sometimes);
    callOften(poll, 10_000, 1_000);
    expect((await until(() => warden.alerts[0])).data).toMatchObject({
      rule: "monitor-down",
      subject: "poll",
      count: 10,
    });
    expect(await database.query("select kind from jobwarden.monitor_events")).toHaveLength(2);

    callOften(poll, 3, 1);
    await warden.close();
    expect(await openWarden(database).incidents.list()).toMatchObject([{ count: 13 }]);
    callOften(poll, 1, 1);
    expect(warden.logs.at(-1).message).toContain("the warden is closed. Not recorded: 1 failure");
  });

  test("is shown while it runs, and missed by its own process", async () => {
    const warden = openWarden(await store.create(), { workerTimeout: 100 });
    let finish;
    const running = warden.monitors.wrap("sync", () => new Promise((resolve) => (finish = resolve)), {
      every: "1s",
      grace: "1s",
      finishWithin: "1h",
    })();
    await until(async () => (await warden.monitors.get("sync"))?.running === 1);
    finish();
    await running;
    expect((await until(() => warden.alerts[0])).data.summary).toContain("sync is late");
    expect((await warden.monitors.get("sync"))?.running).toBe(0);
  });
});

const script = (database: string, body: string) =>
  spawnNode(`import { createWarden } from "${libraryUrl}";
    const channel = { send: async ({ data }) => console.log("ALERT", data.summary) };
    const warden = createWarden({ database: "${database}", alerts: { channels: { channel } } });
    const failing = warden.monitors.wrap("sync", async () => {
      await new Promise((resolve) => setTimeout(resolve, 200));
      throw new Error("No luck");
    });
    ${body}`);

describeSqlite("a script", (store) => {
  test("that never closes its warden still sends the alert, and ends", async () => {
    const run = script((await store.create()).url, "await failing().catch(() => {});");
    expect((await run.exited).code).toBe(0);
    expect(run.stdout()).toContain("ALERT sync failed");
  });

  test("still dies of a rejection that nobody handles, and logs what it could not report", async () => {
    const run = script((await store.create()).url, "failing();");
    expect((await run.exited).code).toBe(1);
    expect(run.stdout() + run.stderr()).toContain("Not recorded: 1 failure");
  });
});

describePostgres("with the database down", (store) => {
  test("the work goes on, and its failures are counted once it is back", async () => {
    const proxy = await startProxy((await store.create()).url);
    const warden = openWarden(proxy.url);
    const poll = warden.monitors.wrap("poll", sometimes);
    proxy.cut();
    callOften(poll, 10, 5);
    const { message } = await until(() => warden.logs.find(({ level }) => level === "warn"));
    expect(message).toMatch(/Could not report to the monitor "poll".*2 failures/);
    expect(message).not.toContain("hunter2secret");
    callOften(poll, 10, 5);
    proxy.restore();
    await until(() => warden.alerts[0]);
    await until(async () => (await warden.incidents.list())[0]?.count === 4);
  });

  test("a write whose answer is lost counts once", async () => {
    const database = await store.create();
    const proxy = await startProxy(database.url);
    const warden = openWarden(proxy.url, { alerts: undefined });
    await warden.migrate();
    const lost = proxy.loseReplyTo("commit", { after: "insert into jobwarden.monitor_events" });
    callOften(warden.monitors.wrap("poll", sometimes), 2, 1);
    await lost;
    await warden.close();
    const [{ state }] = await database.query("select state from jobwarden.monitors");
    expect(JSON.parse(state).news.count).toBe(2);
    expect(warden.logs.map(({ level }) => level)).not.toContain("error");
  });

  test("a script ends all the same", async () => {
    const proxy = await startProxy((await store.create()).url);
    proxy.cut();
    const run = script(proxy.url, "await failing().catch(() => {});");
    expect((await run.exited).code).toBe(0);
    expect(run.stdout() + run.stderr()).toContain("the process ends. Not recorded: 1 failure");
  });
});

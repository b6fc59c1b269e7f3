import { expect, it } from "vitest";
import { DatabaseUnavailableError, defineJob, EnqueueUnknownError } from "../../../src/index.js";
import { describePostgres, describeSqlite } from "../../support/databases.js";
import { startProxy } from "../../support/proxy.js";
import { until } from "../../support/wait.js";
import { openWarden, outcomesOf } from "../wardens.js";
import { hurried } from "./clock.js";
import { complaints, count, quickRetry, spawnWarden } from "./scene.js";

const mail = defineJob({ name: "mail", retry: quickRetry, run() {} });

describePostgres("a database that stays away", (store) => {
  it("does not keep a stopping worker's process alive, which says what it could not record", async () => {
    const database = await store.create();
    const proxy = await startProxy(database.url);
    const warden = openWarden(database, { jobs: [mail] });
    const { id } = await warden.enqueue(mail);
    const child = spawnWarden(proxy, {
      // With a single check, it cannot take its own short lease for run out.
      config: { workerTimeout: "1s", checkEvery: "1h" },
      first: 'const terminated = signalled("SIGTERM");',
      jobs: `[{ name: "mail", retry: ${JSON.stringify(quickRetry)}, run: () => (say("running"), terminated) }]`,
      main: "const worker = await warden.startWorker(); await terminated; await worker.stop({ timeout: 0 });",
    });
    await child.said("running");
    proxy.cut();
    child.kill("SIGTERM");

    expect(await child.exited).toEqual({ code: 0, signal: null });
    expect(child.stdout()).toMatch(/Stopped with 1 outcomes? unrecorded/);
    await warden.startWorker();
    expect(outcomesOf(await warden.reached(id, "succeeded"))).toEqual(["lost", "succeeded"]);
  });

  it.each([
    ["a worker", "const worker = await warden.startWorker(); await terminated; await worker.stop({ timeout: 0 });"],
    [
      "a single run",
      "const hurry = new AbortController(); terminated.then(() => hurry.abort()); await warden.workOnce({ signal: hurry.signal });",
    ],
  ])("a network that swallows bytes does not make %s wait for its calls when it stops", async (_, work) => {
    const database = await store.create();
    const proxy = await startProxy(database.url);
    await openWarden(database, { jobs: [mail] }).enqueue(mail);
    const child = spawnWarden(proxy, {
      first: 'const terminated = signalled("SIGTERM");',
      jobs: '[{ name: "mail", run: () => (say("running"), terminated) }]',
      // The call has 10 s, so one that fails by itself shows that the stop has taken longer than that.
      main: `terminated.then(() => warden.getJob("1")).catch(() => say("the call failed"));
        ${work}
        say("stopped");
        await warden.close();`,
    });
    await child.said("running");
    proxy.swallow();
    child.kill("SIGTERM");

    expect(await child.exited).toEqual({ code: 0, signal: null });
    expect(child.sayings()).toEqual(["running", "stopped", "the call failed"]);
    expect(child.stdout()).toMatch(/Stopped with 1 outcome unrecorded/);
  });

  it("a network that swallows bytes ends every call at its deadline, and its sockets are thrown away", async () => {
    const database = await store.create();
    const proxy = await startProxy(database.url);
    const [cold, plain, keyed, reader, working] = Array.from({ length: 5 }, () => openWarden(proxy, { jobs: [mail] }));
    for (const warden of [plain, keyed, reader]) await warden.migrate();
    const earlier = proxy.connections();
    await working.startWorker();

    // A process's first enqueue is followed by a look for a watchdog, which must not hold `plain`'s one connection.
    await reader.enqueue(mail, 0, { delay: "1h" });
    // A producer first reads the published limits. With those at hand, it is the insert that meets the silence.
    await plain.enqueue(mail, 1, { delay: "1h" });
    await database.query("delete from jobwarden.jobs");
    proxy.swallow();
    const calls = [cold.enqueue(mail), plain.enqueue(mail), keyed.enqueue(mail, 1, { key: "k" }), reader.getJob("1")];
    const errors = await Promise.all(calls.map((call) => call.catch((error) => error)));
    expect(errors).toEqual([
      expect.any(DatabaseUnavailableError),
      expect.any(EnqueueUnknownError),
      expect.any(DatabaseUnavailableError),
      expect.any(DatabaseUnavailableError),
    ]);
    await until(() => earlier.every((connection) => connection.closedByClient));
    await until(() => complaints(working).some((message) => message.startsWith("Could not")));

    proxy.restore();
    expect(await count(database, "jobwarden.jobs")).toBe(0);
    await plain.reached((await plain.enqueue(mail)).id, "succeeded");
  });
});

describeSqlite("a write lock that is never given up", (store) => {
  it("fails an enqueue at its deadline with the cause, while reading goes on", async () => {
    const database = await store.create();
    const warden = openWarden(database, { jobs: [mail] });
    await warden.migrate();
    await database.query("begin immediate");

    const error = await hurried(warden.enqueue(mail, "first")).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(DatabaseUnavailableError);
    expect(error.message).toMatch(/^Another process has kept .*jobs\.db locked for 10 s\. Nothing was written\.$/);
    const later = warden.enqueue(mail, "later");
    expect(await warden.jobs.list()).toEqual([]);
    await database.query("commit");
    await later;
    expect(await warden.jobs.list()).toMatchObject([{ input: "later" }]);
  });
});

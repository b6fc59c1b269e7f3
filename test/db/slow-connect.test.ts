import { once } from "node:events";
import { connect, createServer } from "node:net";
import { expect, it, onTestFinished } from "vitest";
import { silentLogger } from "../../src/base/logger.js";
import { parseTarget } from "../../src/db/target.js";
import { databaseTime } from "../../src/db/work.js";
import { openStore } from "../../src/engine/schema/open.js";
import { defineJob } from "../../src/index.js";
import { openWarden } from "../engine/wardens.js";
import { describePostgres } from "../support/databases.js";
import { startProxy } from "../support/proxy.js";
import { until } from "../support/wait.js";

/** A database that accepts connections at once, and answers none until it has woken. */
async function asleepFor(ms: number, databaseUrl: string) {
  const url = new URL(databaseUrl);
  const { hostname: host, port } = url;
  const awake = new Promise((resolve) => setTimeout(resolve, ms).unref());
  const server = createServer(async (client) => {
    client.on("error", () => client.destroy());
    await awake;
    const upstream = connect({ host, port: Number(port) }).on("error", () => client.destroy());
    client.pipe(upstream).pipe(client);
  });
  onTestFinished(() => void server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  url.host = `127.0.0.1:${server.address().port}`;
  return url.href;
}

describePostgres("a database that is slow to connect", (store) => {
  const mail = defineJob({ name: "mail", run() {} });

  it("has the user's connect timeout, also where that is longer than a call's 10 s", async () => {
    const url = await asleepFor(11_000, (await store.create()).url);
    const patient = () => openWarden(`${url}?connect_timeout=60`, { jobs: [mail] });
    const refusal = (database) =>
      openWarden(database)
        .migrate()
        .catch((error) => error.name);
    const reader = patient();

    const [{ id }, , , ...refusals] = await Promise.all([
      patient().enqueue(mail),
      reader.status(),
      patient().startWorker(),
      refusal(url),
      refusal(`${url}?connect_timeout=1`),
    ]);

    expect(refusals).toEqual(["DatabaseUnavailableError", "DatabaseUnavailableError"]);
    await reader.reached(id, "succeeded");
  }, 60_000);

  it("does not hold up a store that is closed at once, or the calls that wait for it", async () => {
    const proxy = await startProxy((await store.create()).url);
    const db = openStore(parseTarget(`${proxy.url}?connect_timeout=600`), silentLogger);
    await db.migrate();
    proxy.swallow();
    const calls = Array.from({ length: 5 }, () => db.read(databaseTime).catch((error) => error.name));
    await until(() => proxy.connections().length === 3);

    await db.close({ atOnce: true });

    expect(new Set(await Promise.all(calls))).toEqual(new Set(["DatabaseUnavailableError"]));
  });
});

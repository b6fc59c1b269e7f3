import { expect, test } from "vitest";
import { describePostgres, describeSqlite } from "../../support/databases.js";
import { spawnCli } from "../../support/processes.js";
import { startProxy } from "../../support/proxy.js";
import { startHttp } from "../../support/servers.js";
import { until } from "../../support/wait.js";
import { outcomesOf } from "../wardens.js";
import { createSite, shortLease, WORKER_TIMEOUT_MS } from "./site.js";

const hang = `{ name: "hang", retry: "none", run() { mark("hang"); return opened("never"); } }`;

async function killWorkerInJob(site) {
  const worker = await site.run("work");
  const id = await site.add("hang");
  await site.marked("hang");
  worker.kill("SIGKILL");
  await worker.exited;
  return id;
}

describeSqlite("watch", (store) => {
  test("with the config it alerts on its channels, runs no job and stops on a signal", async () => {
    const server = await startHttp();
    const site = createSite(await store.create(), hang, {
      before: 'import { webhook } from "jobwarden";',
      config: `workerTimeout: ${WORKER_TIMEOUT_MS}, alerts: { groupWait: 0, channels: { team: webhook({ url: "${server.url}" }) } }`,
    });
    await killWorkerInJob(site);
    const waiting = await site.add("hang");

    const watch = await site.run("watch");
    await until(() => server.requests.length > 0);
    watch.kill("SIGINT");

    expect((await watch.exited).code).toBe(0);
    expect(await site.getJob(waiting)).toMatchObject({ state: "queued", attempts: [] });
  });
});

describePostgres("watch", (store) => {
  test("from --database alone it waits for the database, then rescues by the published policy", async () => {
    const database = await store.create();
    const site = createSite(database, hang, shortLease);
    const id = await killWorkerInJob(site);
    // Without a config it checks every five seconds, and the first check is to find the lease expired.
    await database.query(`update jobwarden.workers set renewed_at = renewed_at - ${WORKER_TIMEOUT_MS}`);
    const proxy = await startProxy(database.url);
    proxy.cut();

    const watch = spawnCli(["watch", "--database", proxy.url]);
    await until(() => watch.stdout().includes("Waiting for the database"));
    proxy.restore();

    expect(outcomesOf(await site.reached(id, "dead"))).toEqual(["lost"]);
    await until(() => watch.stderr().includes("with no config"));
  });
});

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { HealthChecksPingClient } from "healthchecks-io-client";
import { expect, onTestFinished, test, vi } from "vitest";
import { describePostgres, describeSqlite, describeStores } from "../../support/databases.js";
import { runCli } from "../../support/processes.js";
import { startProxy } from "../../support/proxy.js";
import { startHttp } from "../../support/servers.js";
import { until } from "../../support/wait.js";
import { createProject, curl, PING_KEY, startServe, UUID } from "./scene.js";

const monitors = `monitors: { backup: { every: "1d", uuid: "${UUID}" } }`;
const statusOf = async (url: string) => (await fetch(url)).status;

describeStores("serve", (store) => {
  test("healthchecks-io-client and curl each drive a monitor up, down and up again", async () => {
    // The client would follow a proxy from the environment.
    vi.stubEnv("no_proxy", "127.0.0.1");
    onTestFinished(() => void vi.unstubAllEnvs());
    const receiver = await startHttp();
    const alerts = `alerts: { groupWait: 0, channels: { team: webhook({ url: "${receiver.url}" }) } }`;
    const project = createProject((await store.create()).url, `${monitors}, ${alerts}`);
    const serve = await startServe(project);
    const alert = async (position: number) => (await until(() => receiver.requests[position - 1])).json;
    await until(async () => (await statusOf(`${serve.url}/healthz`)) === 200);

    const client = new HealthChecksPingClient({ uuid: UUID, baseUrl: `${serve.url}/ping`, timeout: 20_000 });
    await client.start();
    await client.success();
    await client.fail("disk full");
    expect(await alert(1)).toMatchObject({ type: "incident.opened", data: { lastError: "disk full" } });
    await client.success();
    expect(await alert(2)).toMatchObject({ type: "incident.resolved" });

    const url = `${serve.url}/ping/${PING_KEY}/backup`;
    const log = join(project.cwd, "long.log");
    writeFileSync(log, `${"copied a file\n".repeat(400_000)}no space left`);
    expect(await curl(url)).toBe("OK");
    expect(await curl("--data-binary", `@${log}`, `${url}/7?step=Upload`)).toBe("OK");
    expect(await alert(3)).toMatchObject({
      data: {
        topError: "failed with exit status 7",
        step: "Upload",
        lastError: expect.stringMatching(/no space left$/),
      },
    });
    expect(await curl("--head", url)).toContain("200 OK");
    expect(await alert(4)).toMatchObject({ type: "incident.resolved" });

    serve.kill();
    expect((await serve.exited).code).toBe(0);
    expect(serve.stdout() + serve.stderr()).not.toMatch(new RegExp(`${UUID}|${PING_KEY}`));
  });
});

describePostgres("serve", (store) => {
  test("it listens while the database is away, and answers 503 for as long", async () => {
    const proxy = await startProxy((await store.create()).url);
    proxy.cut();
    const { url, stdout } = await startServe(createProject(proxy.url, monitors));
    const statuses = () => Promise.all([statusOf(`${url}/healthz`), statusOf(`${url}/ping/${UUID}`)]);

    expect(await statuses()).toEqual([503, 503]);
    proxy.restore();
    await until(async () => (await statusOf(`${url}/healthz`)) === 200);
    expect(await statusOf(`${url}/ping/${UUID}`)).toBe(200);
    proxy.cut();
    expect(await statuses()).toEqual([503, 503]);
    expect(stdout()).not.toContain(UUID);
  });
});

describeSqlite("serve", (store) => {
  test("a port that is taken is refused with the way out", async () => {
    const { port } = new URL((await startHttp()).url);
    const { code, stderr } = await runCli(
      ["serve", "--port", port],
      createProject((await store.create()).url, monitors),
    );
    expect([code, stderr]).toEqual([1, expect.stringContaining("give another --port")]);
  });
});

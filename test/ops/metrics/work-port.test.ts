import { expect, test } from "vitest";
import { createProject } from "../../cli/project.js";
import { describePostgres } from "../../support/databases.js";
import { runCli, spawnCli } from "../../support/processes.js";
import { startProxy } from "../../support/proxy.js";
import { startHttp } from "../../support/servers.js";
import { gate, until } from "../../support/wait.js";

const TOKEN = "an-operators-long-token";
const ENQUEUER = "an-enqueuers-long-token";

async function listeningWorker({ options }, env: object = { JOBWARDEN_TOKEN: TOKEN }) {
  const worker = spawnCli(["work", "--port", "0"], { ...options, env: { ...options.env, ...env } });
  const [, url] = await until(() => /Listening on (http:\/\/127\.0\.0\.1:\d+)\n/.exec(worker.stderr()));
  const get = (path: string, token?: string) =>
    fetch(url + path, { headers: token ? { authorization: `Bearer ${token}` } : {} });
  const statusOf = async (path: string, token?: string) => (await get(path, token)).status;
  return { worker, get, statusOf, health: async () => [await statusOf("/healthz"), await statusOf("/healthz?ready")] };
}

test("a worker's metrics need a token that may read, and it has no API", async () => {
  const env = { JOBWARDEN_TOKEN: TOKEN, JOBWARDEN_TOKENS: `shop:enqueue:${ENQUEUER}` };
  const { worker, get, statusOf } = await listeningWorker(createProject(), env);
  await until(() => worker.stderr().includes("is running"));

  const answer = await get("/metrics", TOKEN);

  expect(answer.headers.get("content-type")).toContain("version=0.0.4");
  expect(await answer.text()).toContain('jobwarden_workers{role="worker"} 1\n');
  expect(await Promise.all([undefined, "wrong", ENQUEUER].map((token) => statusOf("/metrics", token)))).toEqual([
    401, 401, 403,
  ]);
  expect(await statusOf("/api/jobs", TOKEN)).toBe(404);
});

test("with no token set the metrics stay shut, and a worker that drains is alive but not ready", async () => {
  const project = createProject();
  const answer = gate<undefined>();
  const server = await startHttp(() => answer.promise);
  await project.add("call", { url: server.url });
  const { worker, health, statusOf } = await listeningWorker(project, {});
  await until(() => server.requests.length > 0 && worker.stderr().includes("is running"));
  expect([await health(), await statusOf("/metrics", "undefined")]).toEqual([[200, 200], 401]);
  expect(worker.stderr()).toContain("No JOBWARDEN_TOKEN");

  worker.kill();
  await until(() => worker.stderr().includes("Stopping"));
  expect(await health()).toEqual([200, 503]);

  answer.open(undefined);
  expect((await worker.exited).code).toBe(0);
});

describePostgres("a worker's health", (store) => {
  test("it is alive while it waits for the database, and through a later outage", async () => {
    const proxy = await startProxy((await store.create()).url);
    proxy.cut();
    const { get, health } = await listeningWorker(createProject({ database: proxy.url }));
    const isDown = async () => (await (await get("/metrics", TOKEN)).text()).includes("jobwarden_up 0");
    expect([await health(), await isDown()]).toEqual([[200, 503], true]);

    proxy.restore();
    await until(async () => (await health())[1] === 200 && !(await isDown()));
    proxy.cut();
    await until(isDown);

    expect(await health()).toEqual([200, 200]);
  });
});

test("a port that is taken, or a host without a port, is refused with the way out", async () => {
  const { run } = createProject();
  const { port } = new URL((await startHttp(() => undefined)).url);

  expect(await run("work", "--port", port)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("another --port"),
  });
  expect(await runCli(["work", "--host", "127.0.0.1"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("without --port"),
  });
});

test("without a port, a worker loads nothing for HTTP, metrics or traces", async () => {
  const project = createProject();
  const hook = `export function resolve(specifier, context, next) {
    if (/hono|prom-client|opentelemetry|\\/http\\//.test(specifier)) throw new Error("loaded " + specifier);
    return next(specifier, context);
  }`;
  project.write("hook.mjs", hook);
  project.write("watch.mjs", `import { register } from "node:module"; register("./hook.mjs", import.meta.url);`);
  const id = await project.add("note", {}, { queue: "notes" });
  const env = { ...project.options.env, NODE_OPTIONS: "--import ./watch.mjs" };

  expect((await runCli(["work", "--port", "0"], { ...project.options, env })).stderr).toContain("loaded");
  spawnCli(["work"], { ...project.options, env });
  await project.library().reached(id, "succeeded");
});

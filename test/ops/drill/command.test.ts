import { expect, test } from "vitest";
import { createProject } from "../../cli/project.js";
import { describeSqlite, describeStores } from "../../support/databases.js";
import { runCli, spawnCli } from "../../support/processes.js";
import { startHttp } from "../../support/servers.js";
import { until } from "../../support/wait.js";
import { heardBy, leftovers, typesOf } from "./site.js";

async function startProject(store, alerts: string) {
  const database = await store.create();
  const config = `import { defineJob, standardError, webhook } from "jobwarden";
    export default { checkEvery: "100ms", workerTimeout: "3s", alerts: ${alerts}, jobs: [defineJob({ name: "note", run() {} })] };`;
  const project = createProject({ database: database.url, config });
  return { database, project, worker: await project.startWorker() };
}

describeStores("jobwarden drill", (store) => {
  test("proves a worker in another process from --database alone", async () => {
    const hook = await startHttp();
    const alerts = `{ groupWait: "200ms", channels: { oncall: webhook({ url: "${hook.url}" }) } }`;
    const { database, worker } = await startProject(store, alerts);
    const [auth, crash] = await Promise.all([
      runCli(["drill", "--database", database.url]),
      runCli(["drill", "crash", "--database", database.url, "--json"]),
    ]);
    expect(auth).toMatchObject({ code: 0, stderr: "" });
    expect(auth.stdout).toMatch(new RegExp(`\\d s  ok +picked-up +Worker \\S+-${worker.pid}-`));
    expect(auth.stdout).toMatch(/ok +delivered +"oncall" has it\.[\s\S]+The auth drill passed\.\n$/);
    expect(crash.json()).toMatchObject({ kind: "crash", ok: true });
    expect(typesOf(heardBy(hook, crash.json().name))).toEqual(["incident.opened", "incident.resolved"]);
    expect(await leftovers(database)).toEqual([]);
  });

  test("cleans up at Ctrl-C, and a watchdog cleans up after a killed one", async () => {
    const { database, project } = await startProject(store, '{ groupWait: "1h" }');
    // Without the config and its short worker timeout, a drill that is held up does not count as abandoned.
    const start = (kind: string) => spawnCli(["drill", kind, "--database", database.url]);
    const [killed, stopped] = [start("hang"), start("auth")];
    await until(() => [killed, stopped].every((drill) => drill.stdout().includes("the group wait of 1 h")));
    killed.kill("SIGKILL");
    stopped.kill("SIGINT");
    expect((await stopped.exited).code).toBe(1);
    expect(stopped.stdout()).toMatch(
      /ok +cleaned-up[\s\S]+failed at the stage "announced"[\s\S]+The drill was stopped/,
    );
    await killed.exited;
    await until(async () => {
      await database.query("update jobwarden.drills set expires_at = expires_at - 60000");
      return (await leftovers(database)).length === 0;
    });
    const ends = (await project.json("audit")).filter(({ action }) => action === "drill-end");
    expect(ends.map(({ detail }) => detail).sort()).toEqual(["abandoned", "stopped at announced"]);
  });
});

describeSqlite("jobwarden drill", (store) => {
  test("fails when there is no channel, since its alert reaches nobody", async () => {
    const { project } = await startProject(store, "{ groupWait: 0 }");
    const { code, json } = await project.run("drill", "--json");
    expect([code, json().failure]).toMatchObject([
      1,
      { stage: "delivered", message: expect.stringContaining("reaches nobody") },
    ]);
  });

  test("passes with a warning when the config asks for standard error", async () => {
    const { project, worker } = await startProject(store, "{ groupWait: 0, channels: { log: standardError() } }");
    const { code, stderr } = await project.run("drill");
    expect(code).toBe(0);
    expect(stderr).toContain("warning: The alert went only to a process's standard error");
    await until(() => worker.stderr().includes("This is a drill"));
  });

  test("exits 2 on a kind that does not exist", async () => {
    expect(await runCli(["drill", "hung"])).toMatchObject({ code: 2, stderr: expect.stringContaining('"hang"') });
  });
});

import { expect, test } from "vitest";
import { createProject } from "../../cli/project.js";
import { openWarden } from "../../engine/wardens.js";
import { describeSqlite, describeStores } from "../../support/databases.js";
import { runCli, spawnCli } from "../../support/processes.js";
import { startHttp } from "../../support/servers.js";
import { until } from "../../support/wait.js";

function config(schedules, alerts = "{}") {
  return `import { defineJob, webhook } from "jobwarden";
    const job = defineJob({ name: "report", run: (_, ctx) => ctx.tick });
    export default { jobs: [job], schedules: ${schedules}, alerts: ${alerts}, checkEvery: "100ms" };`;
}

const nightly = '{ nightly: { job, cron: "30 2 * * *", timeZone: "Europe/Berlin" } }';

test("next needs only the config, and a schedule that never fires is refused", async () => {
  const project = createProject({ database: "sqlite:no/such/folder/jobs.db", config: config(nightly) });
  expect(await project.json("schedules", "next", "nightly", "--from", "2026-03-28T12:00:00Z", "--count", "2")).toEqual([
    "2026-03-29T01:00:00.000Z",
    "2026-03-30T00:30:00.000Z",
  ]);

  project.write("jobwarden.config.mjs", config('{ never: { job, cron: "0 0 30 2 *" } }'));
  expect(await project.run("work")).toMatchObject({ code: 2, stderr: expect.stringContaining("never fires") });
});

describeSqlite("schedules on the command line", (store) => {
  test("they are listed and run from the config before any worker starts, and steered from --database after", async () => {
    const database = await store.create();
    const project = createProject({ database: database.url, config: config(nightly) });
    const bare = (...args) => runCli([...args, "--database", database.url]);
    await project.run("migrate");
    expect(await project.json("schedules", "list")).toMatchObject([{ name: "nightly", state: "unpublished" }]);
    const { id, at } = await project.json("schedules", "run", "nightly");
    await project.startWorker();
    expect((await project.untilState(id, "succeeded")).result).toEqual({ schedule: "nightly", at, since: null });

    expect((await bare("schedules", "pause", "nightly", "--by", "dana", "--reason", "stocktaking")).code).toBe(0);
    const [show, why, typo] = await Promise.all([
      bare("schedules", "show", "nightly"),
      bare("why", "nightly"),
      bare("schedules", "remove", "nightyl"),
    ]);
    expect(show.stdout).toContain("by dana: stocktaking");
    expect(why.stdout).toContain("jobwarden schedules resume nightly");
    expect(typo).toMatchObject({ code: 2, stderr: expect.stringContaining('Did you mean "nightly"') });
  });
});

describeStores("watch", (store) => {
  test("with every worker killed, it announces the missed tick from stored state (n8n#1112)", async () => {
    const server = await startHttp();
    const database = await store.create();
    const project = createProject({
      database: database.url,
      config: config(
        // A worker may die inside a run, which would hold up the next ones until its lease has run out.
        '{ pulse: { job, every: "1s", grace: "1s", overlap: "allow" } }',
        `{ groupWait: "200ms", cooldown: "1s", channels: { team: webhook({ url: "${server.url}" }) } }`,
      ),
    });
    const [first, second] = await Promise.all([project.startWorker(), project.startWorker()]);
    spawnCli(["watch"], project.options);
    first.kill("SIGKILL");
    const since = new Date().toISOString();
    const { schedules } = openWarden(database);
    await until(async () => (await schedules.get("pulse")).lastSuccessAt > since);
    second.kill("SIGKILL");
    await second.exited;
    const earlier = server.requests.length;

    const told = ({ json: { type, data } }) =>
      type !== "incident.resolved" &&
      data.rule === "missed-run" &&
      data.summary.includes("no worker took the job") &&
      // A slow start can miss a tick too, which a success has since made good.
      data.systemAction.includes("The next success resolves this.");
    await until(() => server.requests.slice(earlier).some((request) => told(Object(request))));
    await until(async () => (await project.run("status")).code === 1);
  });
});

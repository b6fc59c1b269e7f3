import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createProject } from "../../cli/project.js";
import type { TestStore } from "../../support/databases.js";
import { startHttp } from "../../support/servers.js";
import { openWarden } from "../wardens.js";

/** A report whose first attempt hangs after 12,430 rows, until a file called "wake" appears. It ignores its signal. */
function configText(alertUrl: string) {
  return `import { appendFileSync, existsSync } from "node:fs";
    import { setTimeout as sleep } from "node:timers/promises";
    import { defineConfig, defineJob, webhook } from "jobwarden";
    const note = (text) => appendFileSync("trail", text + "\\n");
    const report = defineJob({
      name: "report",
      timeouts: { progress: "10m" },
      retry: { backoff: [50] },
      refs: ({ account }) => ({ account }),
      feature: "Reports",
      owner: "Support",
      firstAction: "Restart it once.",
      async run(_, ctx) {
        const total = await ctx.step("Fetch rows", () => (note("fetch"), 50_000));
        await ctx.step("Export to PDF", async () => {
          note("export from " + (ctx.checkpoint ?? 0));
          const stop = ctx.attempt === 1 ? 12_430 : total;
          for (let done = ctx.checkpoint ?? 0; done < stop; done++) ctx.progress({ done: done + 1, total, checkpoint: done + 1 });
          if (ctx.attempt > 1) return;
          while (!existsSync("wake")) await sleep(20);
        }).finally(() => ctx.attempt === 1 && note("first attempt woke"));
        await ctx.step("Send e-mail", () => note("mail"), { atMostOnce: true });
      },
    });
    export default defineConfig({
      jobs: [report],
      checkEvery: "100ms",
      workerTimeout: "3s",
      alerts: { groupWait: "500ms", channels: { team: webhook({ url: "${alertUrl}" }) } },
    });`;
}

/** A worker process with the report hung in it. With `overdue`, it has hung for longer than its progress timeout. */
export async function hungReport(store: TestStore, { overdue = false } = {}) {
  const database = await store.create();
  const receiver = await startHttp();
  const project = createProject({ database: database.url, config: configText(receiver.url) });
  const id = await project.enqueue("report", { account: "acme" });
  const worker = await project.startWorker();
  const warden = openWarden(database);
  await warden.reached(id, (job) => job.progress?.done === 12_430);
  if (overdue) {
    await database.query("update jobwarden.jobs set started_at = started_at - 660000, moved_at = moved_at - 660000");
  }
  const hung = await warden.getJob(id);
  // A message is sent again when its sender is stopped before it has recorded the answer.
  const alerts = () => [
    ...new Map(receiver.requests.map(({ headers, json }) => [headers["webhook-id"], json])).values(),
  ];
  return {
    ...project,
    database,
    warden,
    id,
    worker,
    hung,
    alerts,
    trail: () => readFileSync(join(project.options.cwd, "trail"), "utf8").trim().split("\n"),
    told: () => alerts().map(({ type, data }) => `${data.rule} ${type.replace("incident.", "")}`),
  };
}

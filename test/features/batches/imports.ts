import { defineJob, PermanentError } from "../../../src/index.js";
import { openWarden } from "../../engine/wardens.js";
import { until } from "../../support/wait.js";

/** "chunk" notes its items and dies on the item "bad". "report" notes what it is told. */
export function openImport(database, { jobs = [], ...config } = {}) {
  const seen = [];
  const reports = [];
  const chunk = defineJob({
    name: "chunk",
    queue: "import",
    run(items: unknown[]) {
      if (items.includes("bad")) throw new PermanentError("bad row");
      seen.push(...items);
    },
  });
  const report = defineJob({ name: "report", run: (input, ctx) => void reports.push({ input, batch: ctx.batch }) });
  const warden = openWarden(database, { jobs: [chunk, report, ...jobs], ...config });
  const reachedBatch = (id, state) =>
    until(async () => {
      const batch = await warden.getBatch(id);
      return batch?.state === state && batch;
    });
  const alerted = () => until(() => warden.alerts.find(({ data }) => data.rule === "batch-incomplete")?.data);
  return { ...warden, seen, reports, reachedBatch, alerted };
}

export const followUp = { job: "report", input: { file: "a.csv" } };
export const sorted = (list) => [...list].sort((a, b) => a - b);

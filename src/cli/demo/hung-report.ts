import { once } from "node:events";
import { defineJob } from "../../index.js";
import { printExplanation } from "../output/explanation.js";
import { printRestart } from "../output/job-changes.js";
import { DEMO_JOB_PREFIX, type Engine, type Stage } from "./stage.js";

const NAME = `${DEMO_JOB_PREFIX}report`;
export const ROWS = 50_000;
export const HANGS_AT = 12_430;
export const ABOUT_REPORT = {
  feature: "Reports",
  owner: "Support",
  firstAction: "Restart it once. If it hangs again, send the job id to Engineering.",
};
const [FETCH_ROWS, EXPORT_PDF, SEND_MAIL] = ["Fetch rows", "Export to PDF", "Send e-mail"];
const REASON = "renderer restarted";

interface Records {
  rendererHangs: boolean;
  stepsRun: string[];
  rowsRendered: number;
}

/** A report hangs halfway while its worker is fine, and a person restarts it from there. */
export async function hungReport(stage: Stage): Promise<void> {
  const records: Records = { rendererHangs: true, stepsRun: [], rowsRendered: 0 };
  const engine = await stage.startEngine([defineReport(records)]);
  await restart(engine, records, await hang(engine));
}

function defineReport(records: Records) {
  return defineJob<{ account: string }>({
    name: NAME,
    timeouts: { progress: "2s" },
    refs: ({ account }) => ({ account }),
    ...ABOUT_REPORT,
    async run(_, ctx) {
      const total = await ctx.step(FETCH_ROWS, () => {
        records.stepsRun.push(FETCH_ROWS);
        return ROWS;
      });
      await ctx.step(EXPORT_PDF, async ({ signal }) => {
        records.stepsRun.push(EXPORT_PDF);
        for (let done = Number(ctx.checkpoint ?? 0); done < total; done++) {
          if (done === HANGS_AT && records.rendererHangs) await once(signal, "abort");
          signal.throwIfAborted();
          records.rowsRendered++;
          ctx.progress({ done: done + 1, total, checkpoint: done + 1 });
        }
      });
      await ctx.step(SEND_MAIL, () => records.stepsRun.push(SEND_MAIL), { atMostOnce: true });
    },
  });
}

async function hang({ stage, warden, alerts }: Engine): Promise<string> {
  stage.scene("A report hangs");
  stage.say("The PDF renderer stops answering after 12,430 rows. Nothing throws, and the worker is alive.");
  const { id } = await warden.enqueue(NAME, { account: "acme" });
  const alert = await stage.until("the alert", () => alerts[0]);
  stage.say("The job has stopped making progress, so the team's webhook gets this:");
  stage.showAlert(alert);
  const explanation = await warden.why(id);
  stage.command(`why ${id}`, (terminal) => printExplanation(terminal, explanation));

  const { rule, step, progress, refs, startedAt, lastHeartbeatAt } = alert.data;
  const job = await warden.getJob(id);
  stage.check(
    "The alert gives the step, the rows done, the account, the start and the last heartbeat",
    [rule, step, progress?.done, refs, startedAt, lastHeartbeatAt],
    ["stuck", EXPORT_PDF, HANGS_AT, [{ account: "acme" }], job?.attempts[0]?.startedAt, job?.lastHeartbeatAt],
  );
  stage.check("The job is stuck, and was left running", [job?.health, job?.state], ["stuck", "running"]);
  return id;
}

async function restart({ stage, warden, alerts }: Engine, records: Records, id: string): Promise<void> {
  stage.scene("Dana restarts the report");
  records.rendererHangs = false;
  const result = await warden.jobs.restart(id, { by: "dana", reason: REASON });
  stage.command(`jobs restart ${id} --by dana --reason "${REASON}"`, (terminal) => printRestart(terminal, result));
  const resolved = await stage.until("the all-clear", () => alerts.find(({ type }) => type === "incident.resolved"));
  const job = await stage.untilEnded("the report", warden, id);
  stage.say("The webhook gets the all-clear:");
  stage.showAlert(resolved);

  stage.check(
    `It resumed at "${EXPORT_PDF}": the rows were fetched once, and 1 e-mail was sent`,
    [job.state, records.stepsRun],
    ["succeeded", [FETCH_ROWS, EXPORT_PDF, EXPORT_PDF, SEND_MAIL]],
  );
  stage.check(
    "It went on from its checkpoint, so each of the 50,000 rows was rendered once",
    records.rowsRendered,
    ROWS,
  );
}

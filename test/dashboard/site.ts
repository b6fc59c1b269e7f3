import { onTestFinished } from "vitest";
import { silentLogger } from "../../src/base/logger.js";
import { startServer } from "../../src/http/server.js";
import { defineJob, PermanentError } from "../../src/index.js";
import { aborted, openWarden } from "../engine/wardens.js";
import { until } from "../support/wait.js";
import { logIn, openPage } from "./browser.js";

export const OPERATOR = "operator-token-for-tests";
export const VIEWER = "viewer-token-for-tests";

/** A served dashboard on a real engine, with a mail job that fails until it is mended and a report that hangs once. */
export async function openSite(store, { jobs = [], text = "Invalid key", ...config } = {}) {
  const database = await store.create();
  const provider = { answer: (): unknown => Promise.reject(new PermanentError(text)) };
  const mail = defineJob({
    name: "send-mail",
    queue: "mail",
    feature: `Onboarding: ${text}`,
    owner: `Support: ${text}`,
    firstAction: `Check this: ${text}`,
    refs: ({ account }) => ({ account }),
    run: (_, ctx) => ctx.step(`Send: ${text}`, () => provider.answer()),
  });
  let hung = false;
  const report = defineJob({
    name: "report",
    timeouts: { progress: "1s" },
    async run(_, ctx) {
      if (hung) return;
      hung = true;
      ctx.progress({ done: 3, total: 10 });
      await aborted(ctx.signal);
    },
  });

  // The server looks at the database alone, as `serve` can, and gives the address that the alerts link to.
  const tokens = [
    { name: "dana", role: "operator" as const, token: OPERATOR },
    { name: "vic", role: "viewer" as const, token: VIEWER },
  ];
  const served = openWarden(database, { alerts: undefined, environment: config.environment });
  const server = await startServer(served, { logger: silentLogger, host: "127.0.0.1", port: 0, tokens });
  onTestFinished(() => server.close(Promise.resolve()));
  const alerts = [];
  const warden = openWarden(database, {
    jobs: [mail, report, ...jobs],
    checkEvery: 200,
    alerts: {
      groupWait: 0,
      dashboardUrl: server.url,
      channels: { team: { send: async (alert) => void alerts.push(alert) } },
    },
    ...config,
  });

  const findAlert = (rule) => alerts.find(({ data }) => data.rule === rule)?.data;

  return {
    url: server.url,
    database,
    warden,
    provider,
    alertOf: (rule) => until(() => findAlert(rule)),
    /** A job is stuck only once its worker has been heard from since, so this spares the wait for a renewal. */
    stuckAlert: () =>
      until(async () => {
        await database.query("update jobwarden.workers set renewed_at = $1", [Date.now()]);
        return findAlert("stuck");
      }),
    async killMails(...accounts) {
      const made = await warden.enqueueMany(
        mail,
        accounts.map((account) => ({ account })),
      );
      await Promise.all(made.map(({ id }) => warden.reached(id, "dead")));
      return made.map(({ id }) => id);
    },
    async visit({ token = OPERATOR, link = server.url, ...options } = {}) {
      const page = await openPage(server.url, options);
      await page.goto(link);
      await logIn(page, token);
      return page;
    },
  };
}

import { onTestFinished } from "vitest";
import { z } from "zod";
import { type Alert, type AlertOptions, assertOk, createWarden, defineJob, webhook } from "../../src/index.js";
import type { TestDatabase } from "../support/databases.js";
import { startHttp } from "../support/servers.js";
import { until } from "../support/wait.js";

/** A loopback receiver of alerts. Its URL has a path that must never be shown. */
export async function startReceiver(handler?: Parameters<typeof startHttp>[0]) {
  const { url: origin, requests } = await startHttp(handler);
  const url = `${origin}/hooks/plum-7731`;
  const alerts = () => requests.map((request) => request.json as Alert);
  return {
    url,
    channel: webhook({ url }),
    requests,
    types: () => alerts().map((alert) => alert.type.replace("incident.", "")),
    nth: (position: number) => until(() => alerts()[position - 1]),
  };
}

/** A channel in this process that keeps what it gets. */
export function inbox() {
  const alerts: Alert[] = [];
  const ofType = (type: string) => alerts.filter((alert) => alert.type.endsWith(type));
  return {
    alerts,
    send: async (alert: Alert) => void alerts.push(alert),
    types: () => alerts.map((alert) => alert.type.replace("incident.", "")),
    got: (type: string, position = 1) => until(() => ofType(type)[position - 1]),
  };
}

/** A warden with two jobs whose provider answers with `provider.status`, which is 401 at first. */
export function createMailer(database: TestDatabase, alerts: AlertOptions, provider = { status: 401 }) {
  const [sendMail, sendText] = ["send-mail", "send-text"].map((name) =>
    defineJob({
      name,
      input: z.object({ account: z.string() }),
      refs: ({ account }) => ({ account }),
      feature: "Onboarding",
      owner: "Support",
      retry: "none",
      async run() {
        await assertOk(new Response("", { status: provider.status }));
      },
    }),
  );
  const logs: string[] = [];
  const log = (fields: object, message: string) => void logs.push(`${message} ${JSON.stringify(fields)}`);
  const warden = createWarden({
    database: database.url,
    environment: "staging",
    jobs: [sendMail, sendText],
    checkEvery: 100,
    alerts: { groupWait: 0, ...alerts },
    logger: { debug: log, info: log, warn: log, error: log },
  });
  onTestFinished(() => warden.close());
  const enqueue = (count: number, name = "send-mail") =>
    warden.enqueueMany(
      name,
      Array.from({ length: count }, (_, index) => ({ account: `account-${index}` })),
    );
  return { warden, provider, logs, enqueue };
}

export async function countRows(database: TestDatabase, from: string): Promise<number> {
  return Number((await database.query(`select count(*) as total from jobwarden.${from}`))[0]?.total);
}

/** Resolves once every alert written so far is recorded as sent. */
export function outboxDrained(database: TestDatabase) {
  return until(async () => (await countRows(database, "outbox where sent_at is null")) === 0);
}

/** Waits until an incident has news, and makes that older than a `groupWait` of an hour. */
export function endGroupWait(database: TestDatabase) {
  const update = "update jobwarden.incidents set news_at = news_at - 3600000, due_at = 0 where news_at is not null";
  return until(async () => (await database.query(`${update} returning id`)).length);
}

/** The period of the flood brake. */
export async function tenMinutesPass(database: TestDatabase) {
  await database.query("update jobwarden.outbox set created_at = created_at - 600000");
  await database.query("update jobwarden.held_alerts set created_at = created_at - 600000, due_at = due_at - 600000");
}

import { defineJob, webhook } from "../../../src/index.js";
import { openWarden } from "../../engine/wardens.js";
import { startHttp } from "../../support/servers.js";

export const note = defineJob({ name: "note", run() {} });

/** A running worker whose channel is a loopback webhook, and an operator who has only the database. */
export async function openSite(store, { alerts = {}, worker = {}, ...config }: Record<string, object | number> = {}) {
  const database = await store.create();
  const hook = await startHttp();
  const app = openWarden(database, {
    jobs: [note],
    workerTimeout: "3s",
    alerts: { groupWait: 0, channels: { oncall: webhook({ url: hook.url }) }, ...(alerts as object) },
    ...config,
  });
  return {
    database,
    app,
    worker: await app.startWorker(worker),
    operator: openOperator(database),
    heard: (subject: string) => heardBy(hook, subject),
  };
}

export function openOperator(database) {
  return openWarden(database, { alerts: undefined });
}

export function heardBy({ requests }, subject: string) {
  return requests.map((request) => request.json).filter((alert) => alert.data.subject === subject);
}

export const typesOf = (alerts) => alerts.map((alert) => alert.type);

/** The tables that still hold something of a drill. */
export async function leftovers(database): Promise<string[]> {
  const places = {
    drills: "true",
    jobs: "name like 'jobwarden-drill%'",
    finished: "name like 'jobwarden-drill%'",
    attempts: "name like 'jobwarden-drill%'",
    setbacks: "name like 'jobwarden-drill%'",
    definitions: "name like 'jobwarden-drill%'",
    workers: "id like 'jobwarden-drill%'",
    journal: "true",
    schedules: "true",
    ticks: "true",
    misses: "true",
    incidents: "resolved_at is null and subject like 'jobwarden-drill%'",
    outbox: "sent_at is null and alert like '%jobwarden-drill%'",
  };
  const left: string[] = [];
  for (const [table, condition] of Object.entries(places)) {
    if ((await database.query(`select 1 from jobwarden.${table} where ${condition}`)).length > 0) left.push(table);
  }
  return left;
}

import { z } from "zod";
import { defineJob } from "../../../src/index.js";
import { openWarden } from "../../engine/wardens.js";
import { until } from "../../support/wait.js";

export const DAY = 86_400_000;
/** Its next tick is years away, so a test decides when ticks fall due. */
export const ERA = 3650 * DAY;

/** A warden whose job `report` notes its ticks in `ran`. Each of `schedules` gets that job. */
export function openScene(
  database,
  schedules = {},
  { run = undefined, job = {}, cooldown = undefined, ...config } = Object(),
) {
  const ran = [];
  const report = defineJob({
    name: "report",
    input: z.object({ account: z.string(), password: z.string().optional() }),
    refs: ({ account }) => ({ account }),
    owner: "Support",
    retry: "none",
    ...job,
    run(input, ctx) {
      ran.push(ctx.tick && Date.parse(ctx.tick.at));
      return run?.(input, ctx);
    },
  });
  const complete = (options) => ({ job: report, input: { account: "acme" }, ...options });
  const alerts = [];
  const warden = openWarden(database, {
    alerts: { groupWait: 0, cooldown, channels: { test: { send: async (alert) => void alerts.push(alert) } } },
    jobs: [report],
    schedules: Object.fromEntries(Object.entries(schedules).map(([name, options]) => [name, complete(options)])),
    ...config,
  });
  return {
    ...warden,
    ran,
    alerts,
    set: (name, options) => warden.schedules.set(name, complete(options)),
    /** The schedule, once it passes the check. */
    shown: (name, check) =>
      until(async () => {
        const schedule = await warden.schedules.get(name);
        return schedule && check(schedule) && schedule;
      }),
    alert: (type) =>
      until(() => alerts.find((each) => each.type === `incident.${type}` && each.data.rule === "missed-run")?.data),
    /** Waits for the words, since a stalled machine can add a miss with another cause first. */
    told: (words) => until(() => alerts.find((each) => each.data.summary.includes(words))?.data),
    actions: async () => (await warden.audit()).map((entry) => entry.action).reverse(),
  };
}

export const pulse = { every: "1s", grace: "1s" };

/** For a test that waits until a cause is `told`. After misses from a stall, that news would be held for minutes. */
export const promptNews = { cooldown: "1s" };

/** Publishes the schedules and stops again. */
export async function publishOnce(scene) {
  await (await scene.startWatchdog()).stop();
}

/** Leaves every schedule as an outage across its last `ticks` ticks would. Returns their times. */
export async function setBack(database, ticks, everyMs = ERA) {
  await database.query(`update jobwarden.schedules set next_at = next_at - ${ticks * everyMs}`);
  const first = Number((await database.query("select min(next_at) as at from jobwarden.schedules"))[0].at);
  return Array.from({ length: Math.min(ticks, 1000) }, (_, index) => first + index * everyMs);
}

export function expectedSeconds(ticks) {
  return ticks.map((_, index) => ticks[0] + index * 1000);
}

import { setTimeout as sleep } from "node:timers/promises";
import { afterEach, expect, test, vi } from "vitest";
import { defineJob, HttpError, PermanentError } from "../../src/index.js";
import { gate } from "../support/wait.js";
import { alertsOf, history, kit, secondsIn } from "./kit.js";

afterEach(() => void vi.useRealTimers());

const badGateway = new HttpError(new Response(null, { status: 502 }));

test.each(["real", "fake"])(
  "a 502 is retried after exactly its wait and one mail goes out, under %s timers",
  async (timers) => {
    if (timers === "fake") vi.useFakeTimers();
    const mails: string[] = [];
    const welcome = defineJob({ name: "welcome", run: (to: string, ctx) => ctx.step("Send", () => mails.push(to)) });
    const warden = await kit({ jobs: [welcome] });
    warden.inject(welcome, { step: "Send", error: badGateway });

    const { id, attempts } = await warden.run(welcome, "ada");
    expect(attempts[0]?.error).toMatchObject({ kind: "transient", step: "Send" });
    await warden.advance(4_999);
    expect(mails).toEqual([]);
    await warden.advance(1);
    expect(mails).toEqual(["ada"]);
    expect(await history(warden, id)).toEqual([
      ["failed", 0, 0],
      ["succeeded", 5, 5],
    ]);
    await warden.advance("1d");
    expect(warden.alerts).toEqual([]);
  },
);

test("delays, snoozes, ticks, windows and pauses fall due in order within one advance", async () => {
  const ran: [string, number][] = [];
  const run = (what: string) => void ran.push([what, secondsIn(warden.now())]);
  const note = defineJob({ name: "note", run });
  const held = defineJob({ name: "held", run });
  const nightly = defineJob({ name: "nightly", queue: "night", run });
  let snoozed = 0;
  const snoozer = defineJob({ name: "snoozer", run: (_, ctx) => (snoozed++ ? run("snoozed") : ctx.snooze("77s")) });
  const warden = await kit({
    jobs: [note, held, nightly, snoozer],
    queues: { night: { window: { from: "02:07", to: "03:00" } } },
    schedules: { hourly: { job: note, input: "tick", cron: "30 * * * *" } },
  });
  await warden.pause("held", { for: "1234s" });
  await warden.enqueue(held, "unpaused");
  await warden.enqueue(nightly, "window");
  await warden.enqueue(note, "delayed", { delay: "4000s" });
  await warden.enqueue(snoozer);
  await warden.advance("130m");

  expect(ran).toEqual([
    ["snoozed", 77],
    ["unpaused", 1234],
    ["tick", 1800],
    ["delayed", 4000],
    ["tick", 5400],
    ["window", 7620],
  ]);
});

test("a dead letter's alert waits for the group, escalates, and ends with the requeue", async () => {
  const sends = vi.fn(async () => {});
  const job = defineJob({ name: "charge", run() {} });
  const warden = await kit({
    jobs: [job],
    alerts: {
      channels: { chat: { send: sends }, mail: { send: sends }, pager: { send: sends } },
      escalation: [{ to: ["chat", "mail"] }, { to: ["pager"], after: "15m" }],
    },
  });
  warden.inject(job, { error: new PermanentError("No such plan") });
  const { id } = await warden.run(job);
  await warden.advance("20m");
  await warden.dead.requeue({ ids: [id] });
  await warden.advance("1m");

  expect(alertsOf(warden)).toEqual([
    ["incident.opened", "dead-letters", 30],
    ["incident.escalated", "dead-letters", 930],
    ["incident.resolved", "dead-letters", 1200],
  ]);
  expect(warden.alerts[0]?.channels).toEqual(["chat", "mail"]);
  expect(warden.alerts[1]?.channels).toContain("pager");
  expect(sends).not.toHaveBeenCalled();
});

test("a handler that hangs gets its stuck alert, and is left behind after its hard timeout", async () => {
  const job = defineJob({
    name: "export",
    retry: "none",
    timeouts: { progress: "2m", hard: "10m" },
    run: (_, ctx) => ctx.step("Query", () => new Promise(() => {})),
  });
  const warden = await kit({ jobs: [job] }, { hangsAfter: 20 });
  const { id, state } = await warden.run(job);
  expect(state).toBe("running");
  await warden.advance("3m");
  expect(alertsOf(warden)).toEqual([["incident.opened", "stuck", 151]]);
  expect(warden.alerts[0]?.data.step).toBe("Query");
  await warden.advance("8m");
  expect(await history(warden, id)).toEqual([["timed-out", 0, 605]]);
  expect(await warden.getJob(id)).toMatchObject({ state: "dead", attempts: [{ abandoned: true }] });
});

test("an injected hang ends at the step's timeout, without any wait in real time", async () => {
  const job = defineJob({ name: "call", run: (_, ctx) => ctx.step("Ask", () => 1, { timeout: "40s" }) });
  const warden = await kit({ jobs: [job] });
  warden.inject(job, { step: "Ask", hang: true });
  const { id } = await warden.run(job);
  await warden.advance("1m");
  expect(await history(warden, id)).toEqual([
    ["timed-out", 0, 40],
    ["succeeded", 45, 45],
  ]);
});

test("a step that takes real time is waited for while the one beside it hangs", async () => {
  const job = defineJob({
    name: "both",
    run: (_, { step }) => step("Outer", () => Promise.all([step("Hang", () => 1), step("Slow", () => sleep(20))])),
  });
  const warden = await kit({ jobs: [job] });
  warden.inject(job, { step: "Hang", hang: true });
  const { steps } = await warden.run(job);
  expect(steps.filter(({ endedAt }) => endedAt !== null)).toMatchObject([{ name: "Slow" }]);
});

test("a handler that was taken to hang can be let go, or cancelled", async () => {
  const door = gate();
  const freed = defineJob({ name: "freed", run: () => door.promise });
  const reasons: string[] = [];
  const cancelled = defineJob({
    name: "cancelled",
    run: (_, { signal }) =>
      new Promise((resolve) => signal.addEventListener("abort", () => resolve(reasons.push(signal.reason.name)))),
  });
  const warden = await kit({ jobs: [freed, cancelled] }, { hangsAfter: 20 });
  const [first, second] = [await warden.run(freed), await warden.run(cancelled)];
  await warden.advance("10s");
  door.open();
  await warden.jobs.cancel(second.id);
  await warden.drain();
  expect(await history(warden, first.id)).toEqual([["succeeded", 0, 10]]);
  expect(reasons).toEqual(["AbortError"]);
});

test("rates and throttles wait on the fake clock", async () => {
  const times = { rated: [] as number[], throttled: [] as number[] };
  const rated = defineJob({
    name: "rated",
    rate: { limit: 1, per: "10s" },
    run: () => times.rated.push(secondsIn(warden.now())),
  });
  const throttled = defineJob({
    name: "throttled",
    async run(_, ctx) {
      for (let call = 0; call < 3; call++) {
        await ctx.throttle("api");
        times.throttled.push(secondsIn(warden.now()));
      }
    },
  });
  const warden = await kit({ jobs: [rated, throttled], throttles: { api: { limit: 1, per: "7s" } } });
  await warden.enqueueMany(rated, [1, 2, 3]);
  await warden.enqueue(throttled);
  await warden.drain();
  expect(times).toEqual({ rated: [0], throttled: [0] });
  await warden.advance("1m");
  // A bucket holds 25 ms more than its burst, here as in production.
  expect(times).toEqual({ rated: [0, 9.975, 19.975], throttled: [0, 6.975, 13.975] });
});

test("a monitor goes down at its deadline, however far the clock has jumped", async () => {
  const warden = await kit({ monitors: { backup: { every: "1d", grace: "10m" } } });
  await warden.monitors.ping("backup");
  await warden.advance("25h");
  expect(alertsOf(warden)).toEqual([["incident.opened", "monitor-down", 86_400 + 600 + 30]]);
});

test("a breaker opens during an outage and closes after it, with no job lost", async () => {
  const job = defineJob({ name: "sync", breaker: { after: 3, probeEvery: "1m" }, run() {} });
  const warden = await kit({ jobs: [job] });
  warden.inject(job, { error: badGateway, times: 8 });
  await warden.enqueueMany(job, [1, 2, 3, 4, 5, 6]);
  await warden.advance("1h");
  expect(await warden.jobs.list({ state: "succeeded" })).toHaveLength(6);
  expect(warden.alerts.filter(({ data }) => data.rule === "breaker-open").map(({ type }) => type)).toEqual([
    "incident.opened",
    "incident.resolved",
  ]);
});

test("three days of a daily schedule raise no alert and leave the status healthy", async () => {
  const job = defineJob({ name: "report", run() {} });
  const warden = await kit({ jobs: [job], schedules: { daily: { job, cron: "0 3 * * *" } } });
  await warden.advance("3d");
  expect(await warden.jobs.list({ state: "succeeded" })).toHaveLength(3);
  expect(warden.alerts).toEqual([]);
  expect(await warden.status()).toMatchObject({ problems: [] });
});

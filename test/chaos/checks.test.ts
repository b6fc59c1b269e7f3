import { expect, it } from "vitest";
import { check } from "../../chaos/checks/all.js";

/** The evidence of a run in which nothing went wrong. */
function goodRun() {
  const records = [];
  const jobs = [];
  const succeed = (id, name, at, extra = {}) => {
    const run = `7-${id}`;
    jobs.push({
      id,
      name,
      n: Number(id),
      state: "succeeded",
      attempts: 1,
      worker: "host-7-a",
      result: { run, pid: 7, attempt: 1 },
    });
    records.push(
      { kind: "started", job: id, run, name, at, ...extra },
      { kind: "returned", job: id, run, at: at + 10 },
    );
    if (name !== "tick") records.push({ kind: "acknowledged", job: id, n: Number(id), at: at - 1 });
  };
  for (const [id, at] of [
    ["1", 0],
    ["2", 1],
    ["3", 2],
    ["4", 11],
  ])
    succeed(id, "limited", at);
  succeed("5", "steps", 0);
  succeed("6", "tick", 0, { tick: "first" });
  succeed("13", "waiter", 0);
  succeed("30", "ordered", 20);
  succeed("31", "ordered", 40);
  succeed("32", "ordered", 60);
  records.push({ kind: "asked", numbers: [30, 31], at: 0 }, { kind: "asked", numbers: [32], at: 40 });
  for (const [id, at] of [
    ["36", 0],
    ["37", 0],
    ["38", 100],
  ]) {
    succeed(id, "paced", at);
    jobs.at(-1).started_at = at;
  }
  records.push({ kind: "emitted", n: 13 }, { kind: "given", job: "13", right: true }, { kind: "resumed", job: "13" });
  jobs.push(
    { id: "10", name: "family", n: 10, state: "unfinished" },
    { id: "11", name: "child", of: 10, tag: "a", state: "dead", incident: "7" },
  );
  jobs.push({ id: "7", name: "doomed", n: 7, state: "dead", incident: "1" });
  records.push({ kind: "reserved", job: "5", token: 1 }, { kind: "booked", job: "5" }, { kind: "charged", job: "5" });
  const incidents = ["dead-letters", "stuck", "worker-lost", "missed-run"].map((rule, index) => ({
    id: String(index + 1),
    rule,
    firstAt: 1_000,
    classes: ["host-6-a"],
    until: 5_000,
  }));
  for (const { id } of incidents) records.push({ kind: "alerted", type: "incident.opened", incident: id });
  records.push(
    { kind: "alerted", type: "incident.opened", incident: "7" },
    { kind: "outage", what: "a crash loop", from: 6_000, to: 7_000 },
    { kind: "alerted", type: "incident.opened", incident: "5", rule: "worker-lost", heardAt: 6_500 },
    { kind: "outage", what: "the loss of every worker", from: 8_000, to: 9_000 },
    { kind: "alerted", type: "incident.opened", incident: "6", rule: "no-worker", heardAt: 8_500 },
  );
  return {
    records,
    jobs,
    incidents,
    ledger: [{ job: "5" }],
    events: [{ key: "event 13" }],
    children: [{ job: "11", parent: "10" }],
    attempts: ["timed-out", "lost"].map((outcome) => ({
      job: "1",
      name: "limited",
      outcome,
      at: 2_000,
      worker: "host-6-a",
    })),
    ticks: [
      { at: 1_000, last: 1_000, count: 1, job: "6" },
      { at: 2_000, last: 3_000, count: 2, skipped: "nothing-running", missed: "nothing-running" },
    ],
    calmSince: 3_500,
  };
}

const unhear = (incident) => (run) => {
  run.records = run.records.filter((record) => record.incident !== incident);
};
const startAt = (id, at) => (run) =>
  Object.assign(
    run.records.find(({ job }) => job === id),
    { at },
  );
const add = (record) => (run) => run.records.push(record);

it("a good run has no violation", () => {
  expect(check(goodRun()).violations).toEqual([]);
});

it.each([
  ["an acknowledged job that is gone", "endings", add({ kind: "acknowledged", job: "99", n: 99 })],
  ["a job whose enqueue was refused", "endings", add({ kind: "refused", n: 1 })],
  ["a doubled job", "endings", (run) => run.jobs.push({ ...run.jobs.at(-1), id: "8" })],
  ["a job that never ends", "endings", (run) => run.jobs.push({ id: "8", name: "plain", n: 8, state: "unfinished" })],
  ["a cancelled job that succeeded", "endings", add({ kind: "cancelled", job: "1" })],
  ["a process that crashed", "endings", add({ kind: "crashed" })],
  ["another worker's success", "fences", (run) => Object.assign(run.jobs[0], { worker: "host-8-b" })],
  ["an earlier attempt's success", "fences", (run) => Object.assign(run.jobs[0], { attempts: 2 })],
  ["a step with two results", "fences", add({ kind: "reserved", job: "5", token: 2 })],
  ["a cap exceeded", "fences", startAt("4", 9)],
  ["a second charge", "effects", add({ kind: "charged", job: "5" })],
  ["a second booking", "effects", (run) => run.ledger.push({ job: "5" })],
  ["a lost booking", "effects", (run) => run.ledger.pop()],
  ["a tick with no record", "ticks", (run) => Object.assign(run.ticks[1], { at: 3_000, count: 1 })],
  ["a tick with two jobs", "ticks", add({ kind: "started", name: "tick", job: "9", tick: "first" })],
  ["a schedule that stopped", "ticks", (run) => run.ticks.pop()],
  ["a lost event", "waits", (run) => run.events.pop()],
  ["a job that goes on twice", "waits", add({ kind: "resumed", job: "13" })],
  ["a job that is given another's event", "waits", add({ kind: "given", job: "13", right: false })],
  [
    "a waiter that is never woken",
    "waits",
    (run) =>
      Object.assign(
        run.jobs.find(({ id }) => id === "13"),
        { state: "unfinished" },
      ),
  ],
  ["a parent that is never woken", "waits", (run) => run.children.pop()],
  [
    "a child that is made twice",
    "waits",
    (run) => run.jobs.push({ ...run.jobs.find(({ id }) => id === "11"), id: "12" }),
  ],
  ["a job that overtakes one of its own call", "keys", startAt("31", 25)],
  ["a job that overtakes one of an earlier call", "keys", startAt("32", 45)],
  [
    "a key's rate exceeded",
    "keys",
    (run) =>
      Object.assign(
        run.jobs.find(({ id }) => id === "38"),
        { started_at: 70 },
      ),
  ],
  ["a silent dead letter", "announcements", unhear("1")],
  ["a silent stuck job", "announcements", unhear("2")],
  ["a silent lost worker", "announcements", unhear("3")],
  ["a lost worker that no incident names", "announcements", (run) => Object.assign(run.attempts[1], { worker: "b" })],
  [
    "a silent stuck job of a worker that was lost only later",
    "announcements",
    (run) => Object.assign(run.attempts[0], { at: 500, silent_since: 600 }),
  ],
  ["a silent crash loop", "announcements", unhear("5")],
  ["a silent loss of every worker", "announcements", unhear("6")],
  [
    "a loss of every worker that was told only once one was back",
    "announcements",
    (run) =>
      Object.assign(
        run.records.find(({ incident }) => incident === "6"),
        { heardAt: 9_500 },
      ),
  ],
  ["a silent missed run", "announcements", unhear("4")],
])("%s is found by the check of %s", (_, name, spoil) => {
  const run = goodRun();
  spoil(run);
  expect(check(run).violations.map((violation) => violation.check)).toEqual([name]);
});

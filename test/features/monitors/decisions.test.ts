import fc from "fast-check";
import { expect, test } from "vitest";
import { readMonitor, readMonitors } from "../../../src/features/monitors/options.js";
import { admitPing, applyPing, MAX_OPEN_RUNS, pingKinds } from "../../../src/features/monitors/ping-policy.js";
import { advance, deadlineOf, newState, paused } from "../../../src/features/monitors/policy.js";
import { BODY_WINDOW_BYTES, BodyTail, MAX_BODY_CHARS, readReport } from "../../../src/features/monitors/report.js";
import { NO_REPORT } from "../../../src/features/monitors/state.js";
import { UUID } from "./scene.js";

const at = (clock: string) => Date.parse(`2026-03-02T${clock}Z`);

function timeline(options) {
  const { policy } = readMonitor(options, "backup");
  const line = {
    policy,
    state: newState(policy, at("00:30")),
    wait(clock) {
      const moved = advance(line.state, policy, at(clock));
      line.state = moved.state;
      return moved.events.map(({ kind, rid }) => (rid ? `${kind} ${rid}` : kind));
    },
    ping(clock, kind, more = {}) {
      line.wait(clock);
      const ping = { ...NO_REPORT, kind, rid: null, durationMs: null, ...more };
      line.state = applyPing(line.state, policy, ping, at(clock)).state;
    },
  };
  return line;
}

test("a period counts from the last run, and a log moves nothing", () => {
  const line = timeline({ every: "1h", grace: "5m" });
  line.ping("00:40", "success");
  line.ping("01:39", "log");
  expect(line.wait("01:44:59")).toEqual([]);
  expect(line.wait("01:45")).toEqual(["missed"]);
  expect(line.state.lastTrouble).toMatchObject({ cause: "late", since: at("01:40") });
});

test("cron is read in its zone, and a ping from a clock that is a little ahead counts for its time", () => {
  const line = timeline({ cron: "0 2 * * *", timeZone: "Europe/Berlin" });
  expect(line.state.dueAt).toBe(at("01:00"));
  line.ping("00:59:57", "success");
  expect(line.wait("23:00")).toEqual([]);
});

test.each([
  ["9 s early", { cron: "0 1 * * *" }, "00:59:51", []],
  ["4 min early", { cron: "0 1 * * *" }, "00:56", []],
  ["earlier than the grace", { cron: "0 1 * * *", grace: "1m" }, "00:58", ["missed"]],
  ["over 5 min early", { cron: "0 1 * * *", grace: "10m" }, "00:54", ["missed"]],
  ["over a tenth of the period before the next run", { cron: "0,20 1 * * *" }, "00:57", ["missed"]],
  ["late for the run before", { cron: "56,59 0 * * *" }, "00:57", ["missed"]],
])("a ping that is %s", (_when, options, time, events) => {
  const line = timeline(options);
  line.ping(time, "success");
  expect(line.wait("01:15")).toEqual(events);
});

test("the end of a long run does not hide that the next one never started", () => {
  const line = timeline({ cron: "@hourly", grace: "5m", finishWithin: "2h" });
  line.ping("01:00", "start");
  line.ping("02:01", "success");
  expect(line.wait("02:05")).toEqual(["missed"]);
});

test.each([[null], ["a"]])("a success without a rid is not the end of a dead run from before (rid %s)", (rid) => {
  const line = timeline({ cron: "@hourly", grace: "5m" });
  line.ping("01:00", "start", { rid });
  line.ping("02:01", "success");
  expect(line.wait("03:04")).toEqual([]);
  expect(line.state.downSince).toBeNull();
});

test("overlapping runs are each watched, and one that overruns is known by its last step", () => {
  const line = timeline({ every: "1d", grace: "10m" });
  line.ping("01:00", "start", { rid: "a" });
  line.ping("01:01", "start", { rid: "b" });
  line.ping("01:02", "log", { rid: "a", step: "Upload" });
  line.ping("01:03", "start", { rid: "a" });
  line.ping("01:04", "success", { rid: "b" });
  expect(line.wait("01:10")).toEqual(["overran a"]);
  expect(line.state.lastTrouble).toMatchObject({ cause: "run-too-long", step: "Upload" });
  expect(line.wait("05:00")).toEqual([]);
});

test("a start does not revive a monitor, and one finish closes a start that was sent twice", () => {
  const line = timeline({ every: "1d", grace: "10m" });
  line.ping("01:00", "fail");
  line.ping("01:01", "start");
  line.ping("01:01", "start");
  expect(line.state.downSince).toBe(at("01:00"));
  line.ping("01:02", "success");
  expect(line.wait("05:00")).toEqual([]);
  expect(line.state).toMatchObject({ downSince: null, news: { count: 1 } });
});

test("a pause with an end ignores failures and then owes nothing; one without ends with the next run", () => {
  const line = timeline({ every: "10m", grace: "1m" });
  const pause = { since: at("00:30"), by: "dana", reason: null };
  line.state = paused(line.state, { ...pause, until: at("03:00") });
  line.ping("01:00", "fail");
  expect(line.wait("03:10")).toEqual([]);
  expect(line.state).toMatchObject({ pause: null, news: null });

  line.state = paused(line.state, { ...pause, until: null });
  line.ping("09:00", "fail");
  expect(line.state).toMatchObject({ pause: null, news: { classes: ["failed"] } });
});

test("whatever arrives, a deadline lies ahead, the state stays small and no failure is dropped", () => {
  const step = fc.record({
    kind: fc.constantFrom(...pingKinds, "start", "start"),
    rid: fc.option(fc.nat(400).map(String), { freq: 50 }),
    afterMs: fc.oneof({ weight: 200, arbitrary: fc.nat(1_500) }, { weight: 1, arbitrary: fc.nat(1e10) }),
  });
  const { policy } = readMonitor({ every: "1s", grace: "1s", finishWithin: "1h" }, "busy");
  fc.assert(
    fc.property(fc.array(step, { maxLength: 500, size: "max" }), (steps) => {
      let [state, now] = [newState(policy, 0), 0];
      for (const { afterMs, ...ping } of steps) {
        now += afterMs;
        const admitted = admitPing(advance(state, policy, now).state, { ...ping, durationMs: null }, now);
        if (!admitted) {
          expect(ping.kind).not.toBe("fail");
          continue;
        }
        state = applyPing(admitted, policy, { ...NO_REPORT, ...ping, durationMs: null }, now).state;
        expect(deadlineOf(state, policy)).toBeGreaterThan(now);
        expect(state.openRuns.length).toBeLessThanOrEqual(MAX_OPEN_RUNS);
      }
    }),
    { numRuns: 30 },
  );
});

test.each([
  ['{"step":"Load","error":"no rows"}'],
  ['{"node":"Load","message":"no rows"}'],
  ['[{"execution":{"id":"231","error":{"message":"no rows","stack":"…"},"lastNodeExecuted":"Load"},"workflow":{}}]'],
  ['{"trigger":{"error":{"message":"","cause":{"message":"no rows"},"node":{"name":"Load"}},"mode":"trigger"}}'],
])("%s names its step and error", (body) => {
  expect(readReport({ ...NO_REPORT, body }, [])).toMatchObject({ step: "Load", error: "no rows" });
});

test("a secret is masked wherever the cut of a long body falls", () => {
  const line = "Authorization: Bearer 8f3kq0zx81mmvb27aa\n";
  for (let shift = 0; shift < line.length; shift++) {
    const { body } = readReport({ ...NO_REPORT, body: `${line.repeat(1_000)}${"x".repeat(shift)}` }, []);
    expect(body).not.toContain("27aa");
    expect(body?.length).toBeLessThanOrEqual(MAX_BODY_CHARS);
  }
});

test("only the end of a stream is held", () => {
  const tail = new BodyTail();
  for (let index = 0; index < 5_000; index++) tail.add(Buffer.from(`${index}`.padStart(500)));
  expect(tail.text()).toHaveLength(BODY_WINDOW_BYTES);
  expect(tail.text().endsWith(" 4999")).toBe(true);
});

test.each([
  [{ "DB backup": { every: "1d" } }, "may hold only a to z"],
  [{ backup: {} }, "needs either cron"],
  [{ backup: { every: "1d", grase: "1h" } }, 'Did you mean "grace"?'],
  [{ backup: { every: "1d", grace: 10 } }, "at least 1000 ms"],
  [{ backup: { cron: "0 0 30 2 *" } }, "never fires"],
  [{ backup: { every: "1d", uuid: "abc" } }, "must be a UUID"],
  [{ a: { every: "1d", uuid: UUID }, b: { every: "1d", uuid: UUID.toUpperCase() } }, "have the same uuid"],
])("the monitors %j are refused", (monitors, message) => {
  expect(() => readMonitors(monitors)).toThrow(message);
});

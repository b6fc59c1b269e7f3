import fc from "fast-check";
import { expect, test } from "vitest";
import { nextAfter, readCadence } from "../../../src/base/cadence.js";
import { offsetAt } from "../../../src/base/time.js";
import { dueTicks } from "../../../src/features/schedules/tick.js";

const HOUR = 3_600_000;
const DAY = 24 * HOUR;

function times(options, from, count) {
  const cadence = readCadence(options, "Test");
  let time = Date.parse(from);
  return Array.from({ length: count }, () => {
    time = nextAfter(cadence, time);
    return new Date(time).toISOString().slice(5, 16);
  });
}

const berlin = (cron) => ({ cron, timeZone: "Europe/Berlin" });

test("a fixed time runs at 03:00 when the clocks skip it, and once when they repeat it (node-cron#563)", () => {
  expect(times(berlin("30 2 * * *"), "2026-03-28T12:00Z", 2)).toEqual(["03-29T01:00", "03-30T00:30"]);
  expect(times(berlin("30 2 * * *"), "2026-10-24T12:00Z", 2)).toEqual(["10-25T00:30", "10-26T01:30"]);
  expect(times(berlin("30 2 * * *"), "2026-10-25T01:10Z", 1)).toEqual(["10-26T01:30"]);
});

test.each(["03-29", "10-25"])("a wildcard runs every real half hour across the change on %s (node-cron#563)", (day) => {
  const expected = ["00:30", "01:00", "01:30", "02:00", "02:30"].map((time) => `${day}T${time}`);
  expect(times(berlin("*/30 * * * *"), `2026-${day}T00:00Z`, 5)).toEqual(expected);
});

test("a step is a fixed time, unless its field starts with a star", () => {
  expect(times(berlin("30 0-23/2 * * *"), "2026-03-29T00:00Z", 2)).toEqual(["03-29T01:00", "03-29T02:30"]);
  expect(times(berlin("30 0-23/2 * * *"), "2026-10-25T00:00Z", 2)).toEqual(["10-25T00:30", "10-25T03:30"]);
  expect(times(berlin("30 */2 * * *"), "2026-03-29T00:00Z", 1)).toEqual(["03-29T02:30"]);
  expect(times(berlin("30 */2 * * *"), "2026-10-25T00:00Z", 2)).toEqual(["10-25T00:30", "10-25T01:30"]);
});

test.each([
  ["5/15 * * * *", "5,20,35,50 * * * *"],
  ["0/20 1,58/9 3/12 * * *", "0,20,40 1,58 3,15 * * *"],
  ["59/15 0 30/1 feb/6 *", "59 0 30,31 2,8 *"],
  ["0 9 * * Monday/2", "0 9 * * mon,wed,fri"],
  ["0 9 * * sun/3", "0 9 * * sun,wed,sat"],
])("a step with only a start, as in %j, goes on to the end of its field", (cron, listed) => {
  expect(times({ cron }, "2026-01-01T00:00Z", 20)).toEqual(times({ cron: listed }, "2026-01-01T00:00Z", 20));
});

test("either day field may match, unless one starts with a star", () => {
  expect(times({ cron: "0 0 2 * mon" }, "2026-01-01T00:00Z", 2)).toEqual(["01-02T00:00", "01-05T00:00"]);
  expect(times({ cron: "0 0 */2 * mon" }, "2026-01-01T00:00Z", 2)).toEqual(["01-05T00:00", "01-19T00:00"]);
});

test.each([
  ["@DAILY", "01-02T00:00"],
  ["@weekly", "01-04T00:00"],
  [" 0  9 * Feb MON-fri ", "02-02T09:00"],
  ["0 9 * march Wednesday", "03-04T09:00"],
  ["0 0 * * 7", "01-04T00:00"],
  ["0 0 29 2 *", "02-29T00:00"],
  ["0 0 12 2 * ?", "01-02T12:00"],
  ["0 0 12 ? * MON", "01-05T12:00"],
])("%j is understood", (cron, first) => {
  expect(times({ cron }, "2026-01-01T00:00Z", 1)).toEqual([first]);
});

test.each([
  [{ cron: "0 0 30 2 *" }, "never fires"],
  [{ cron: "0 0 31 apr,jun *" }, "never fires"],
  [{ cron: "61 * * * *" }, "Invalid value for minute: 61"],
  [{ cron: "* * * *" }, "has 4 fields"],
  [{ cron: "0 0 0 1 1 * 2045" }, "has 7 fields"],
  [{ cron: "2045-01-01T00:00:00" }, "is a time and no cron expression"],
  [{ cron: "0 12 * * ? *" }, 'with the year last. Here six fields start with the second. Write "0 12 * * *"'],
  [{ cron: "0/15 8-17 ? * 2-6 *" }, 'Write "0/15 8-17 * * mon-fri"'],
  [{ cron: "cron(15 10 ? * 6#3 2027)" }, 'Write "15 10 * * fri#3"'],
  [{ cron: "cron(0 12 * * *)" }, "Give the fields alone"],
  [{ cron: "rate(5 minutes)" }, "use every"],
  [{ cron: "? 12 * * *" }, "outside the two day fields"],
  [{ cron: "0 0 12 ? * 2" }, "day 1 is Sunday"],
  [{ cron: "61/15 * * * *" }, "is not valid"],
  [{ cron: "@reboot" }, "is none of @hourly"],
  [{ cron: "@daily", timeZone: "Europe/Berln" }, 'Did you mean "Europe/Berlin"'],
  [{ every: "999ms" }, "at least 1000 ms"],
  [{ every: "1d", timeZone: "Europe/Berlin" }, "timeZone has no effect"],
  [{ every: "1m", cron: "@daily" }, "not both"],
  [{}, "needs either cron"],
])("%j is refused with the cause", (options, cause) => {
  expect(() => readCadence(options, "Test")).toThrow(cause);
});

// Changes at midnight, of half an hour and of two hours, in both hemispheres, and a day that never was.
const zones = [
  ...["Europe/Berlin", "America/New_York", "America/Santiago", "America/Havana", "Africa/Casablanca", "Africa/Cairo"],
  ...["Australia/Lord_Howe", "Pacific/Chatham", "Antarctica/Troll", "America/Nuuk", "Asia/Beirut"],
];
const changes = [
  { timeZone: "Pacific/Apia", at: Date.UTC(2011, 11, 30, 10) },
  ...zones.flatMap((timeZone) => {
    const days = Array.from({ length: 365 }, (_, day) => Date.UTC(2025, 0, 1) + day * DAY);
    const hours = days
      .filter((day) => offsetAt(timeZone, day) !== offsetAt(timeZone, day + DAY))
      .flatMap((day) => Array.from({ length: 24 }, (_, hour) => day + hour * HOUR));
    return hours
      .filter((at) => offsetAt(timeZone, at) !== offsetAt(timeZone, at + HOUR))
      .map((at) => ({ timeZone, at: at + HOUR }));
  }),
];

const crons = fc
  .tuple(
    fc.constantFrom("0", "30", "45", "59", "0,30", "15-17", "*/20", "10-50/20"),
    fc.constantFrom("*", "0", "1", "2", "3", "23", "1-3", "0,2,23", "*/2", "0-23/2"),
    fc.constantFrom("*", "*", "sun", "sat,sun"),
  )
  .map(([minute, hour, weekday]) => `${minute} ${hour} * * ${weekday}`);

/** A cadence, a time shortly before a clock change in its zone, and instants around that change. */
const scenes = fc
  .record({
    change: fc.constantFrom(...changes),
    when: fc.oneof({ weight: 6, arbitrary: crons }, { weight: 1, arbitrary: fc.integer({ min: 600_000, max: DAY }) }),
    offsets: fc.array(
      fc.oneof(
        fc.integer({ min: -3 * HOUR, max: 3 * HOUR }),
        fc.integer({ min: -12, max: 12 }).map((n) => n * 900_000),
      ),
      { minLength: 1 },
    ),
  })
  .map(({ change: { timeZone, at }, when, offsets }) => ({
    cadence: readCadence(typeof when === "string" ? { cron: when, timeZone } : { every: when }, "Test"),
    start: at - 4 * HOUR,
    instants: [...offsets.sort((a, b) => a - b).map((offset) => at + offset), at + DAY],
  }));

function ticksUpTo(cadence, start, end) {
  const ticks = [nextAfter(cadence, start)];
  while (ticks.at(-1) <= end) ticks.push(nextAfter(cadence, ticks.at(-1)));
  return ticks;
}

test("around any clock change, the next run is strictly later, and the same from wherever it is asked for", () => {
  fc.assert(
    fc.property(scenes, ({ cadence, start, instants }) => {
      const ticks = ticksUpTo(cadence, start, instants.at(-1));
      for (const instant of [...instants, ...ticks.slice(0, 8).map((tick) => tick - 1)]) {
        expect(nextAfter(cadence, instant)).toBeGreaterThan(instant);
        expect(nextAfter(cadence, instant)).toBe(ticks.find((tick) => tick > instant));
      }
    }),
    { numRuns: 250 },
  );
});

test("around any clock change, restarts at any instants neither repeat nor lose a tick", () => {
  fc.assert(
    fc.property(scenes, fc.constantFrom(0, 1, 100), ({ cadence, start, instants }, keep) => {
      const ticks = ticksUpTo(cadence, start, instants.at(-1));
      let cursor = ticks[0];
      for (const instant of instants) {
        const { earlier, recent, nextAt } = dueTicks(JSON.parse(JSON.stringify(cadence)), cursor, instant, keep);
        const span = ticks.splice(0, earlier?.count ?? 0);
        expect([earlier?.at, earlier?.lastAt]).toEqual([span[0], span.at(-1)]);
        expect(recent).toEqual(ticks.splice(0, recent.length));
        expect(nextAt).toBe(ticks[0]);
        expect(nextAt).toBeGreaterThan(instant);
        cursor = nextAt;
      }
    }),
    { numRuns: 150 },
  );
});

test.each([{ every: "1s" }, { cron: "* * * * * *" }])("a year of %j is one span and its latest ticks", (options) => {
  const [cursor, now] = [Date.UTC(2025, 0, 1), Date.UTC(2026, 0, 1)];
  const due = dueTicks(readCadence(options, "Test"), cursor, now + 400, 2);

  expect(due).toMatchObject({
    recent: [now - 1000, now],
    nextAt: now + 1000,
    earlier: { at: cursor, lastAt: now - 2000 },
  });
  expect(due.earlier).toMatchObject(options.every ? { count: 365 * 86_400 - 1, atLeast: false } : { atLeast: true });
});

test("the latest ticks are found after more than can be counted, wherever the counting stops", () => {
  const cadence = readCadence(berlin("*/2 1-4 * * *"), "Test");
  const ticks = ticksUpTo(cadence, Date.UTC(2026, 9, 16), Date.UTC(2026, 9, 26));
  for (const last of [999, 1000, 1002, 1003, 1004, 1110, 1140]) {
    const due = dueTicks(cadence, ticks[0], ticks[last] + 7, 3);
    expect(due).toMatchObject({ recent: ticks.slice(last - 2, last + 1), nextAt: ticks[last + 1] });
    expect(due.earlier).toMatchObject({ lastAt: ticks[last - 3], ...(!due.earlier.atLeast && { count: last - 2 }) });
  }
});

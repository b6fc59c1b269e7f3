import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { isOpen, lastOpening, nextOpening, readWindow } from "../../../src/engine/claim/limits/window.js";
import { createWarden, defineJob, UsageError } from "../../../src/index.js";

const jobs = [defineJob({ name: "import", queue: "heavy", run() {} }), defineJob({ name: "mail", run() {} })];
const warden = (config) => createWarden({ database: "sqlite:unused.db", jobs, ...config });
const heavy = (options) => () => warden({ queues: { heavy: options } });

test.each([
  [() => warden({ globalConcurrency: -1 }), /globalConcurrency must be a whole number from 1/],
  [() => warden({ queues: { heavvy: {} } }), /no job is in a queue named "heavvy".*Did you mean "heavy"/],
  [() => warden({ throttles: { upserts: { limit: 5 } } }), /throttles.upserts.per/],
  [() => warden({ globalConcurrency: 2, queues: { heavy: { reserve: 2 } } }), /reserve 2.*Raise it to 3/],
  [heavy({ concurrency: 1.5 }), /queues.heavy.concurrency must be a whole number/],
  [heavy({ concurency: 1 }), /Did you mean "concurrency"/],
  [heavy({ concurrency: 1, reserve: 2 }), /reserve is more than its concurrency/],
  [heavy({ rate: { limit: 0, per: "1s" } }), /rate.limit must be/],
  [heavy({ rate: { limit: 1, per: 0 } }), /rate.per must be at least/],
  [heavy({ window: { from: "22:00", to: "22:00" } }), /has no length/],
  [heavy({ window: { from: "25:00", to: "06:00" } }), /from must be a time of day/],
  [heavy({ window: { from: "22:00", to: "06:00", timeZone: "Europe/Berln" } }), /Did you mean "Europe\/Berlin"/],
  [heavy({ window: { from: "22:00", to: "06:00", days: [] } }), /would never open/],
  [heavy({ window: { from: "22:00", to: "06:00", days: ["mo"] } }), /must be a day/],
  [heavy({ whenFull: "wait" }), /no effect without maxDepth/],
  [() => defineJob({ name: "a", concurrency: 0 }), /Job "a": concurrency must be/],
  [() => defineJob({ name: "a", perKey: { concurrency: 1 } }), /perKey.key must be a function/],
])("a limit that makes no sense is refused at start (%#)", (start, message) => {
  expect(start).toThrow(UsageError);
  expect(start).toThrow(message);
});

test("a worker whose reserves leave a queue no slot is refused", async () => {
  const refused = warden({ queues: { heavy: { reserve: 2 } } }).startWorker({ concurrency: 2 });

  await expect(refused).rejects.toThrow(/The worker's concurrency is 2, but the queues reserve 2/);
});

describe("a window", () => {
  const berlin = (options) => readWindow({ timeZone: "Europe/Berlin", ...options }, "window");

  test.each([
    ["2026-12-25T20:59:59Z", false],
    ["2026-12-25T21:00:00Z", true],
    ["2026-12-25T23:00:00Z", true],
    ["2026-12-26T04:59:59Z", true],
    ["2026-12-26T05:00:00Z", false],
    ["2026-12-26T21:00:00Z", false],
    ["2026-12-25T04:00:00Z", false],
  ])("over midnight belongs to the day on which it opens: at %s open is %s", (time, open) => {
    expect(isOpen(berlin({ from: "22:00", to: "6:00", days: ["Friday"] }), Date.parse(time))).toBe(open);
  });

  test("whose start a clock change skips opens with the change", () => {
    const opening = nextOpening(berlin({ from: "02:30", to: "05:00" }), Date.parse("2027-03-27T12:00:00Z"));

    expect(new Date(opening).toISOString()).toBe("2027-03-28T01:00:00.000Z");
  });

  test("of whole days never closes between them", () => {
    expect(nextOpening(berlin({ from: "00:00", to: "24:00" }), Date.now())).toBeNull();
  });

  test("that is closed stays so until its next opening, in any zone", () => {
    const clock = fc.integer({ min: 0, max: 47 }).map((half) => `${half >> 1}:${half % 2 ? 30 : "00"}`);
    const options = fc.record({
      from: clock,
      to: clock,
      timeZone: fc.constantFrom("Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu"),
      days: fc.uniqueArray(fc.constantFrom("sun", "mon", "sat"), { minLength: 1 }),
    });
    const nearChange = fc.constantFrom("2027-03-27", "2027-04-03", "2027-09-04", "2027-10-02", "2027-10-30");
    fc.assert(
      fc.property(options, nearChange, fc.nat(2 * 86_400_000), (given, day, offset) => {
        const now = Date.parse(day) + offset;
        fc.pre(given.from !== given.to);
        const window = readWindow(given, "window");
        const [last, next] = [lastOpening(window, now), nextOpening(window, now)];
        expect([isOpen(window, last), isOpen(window, next), last <= now, next > now]).toEqual([true, true, true, true]);
        for (let time = now, wasOpen = true; time < next; time += 900_000) {
          expect(isOpen(window, time) && !wasOpen).toBe(false);
          wasOpen = isOpen(window, time);
        }
      }),
      { numRuns: 60 },
    );
  });
});

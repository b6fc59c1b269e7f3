import fc from "fast-check";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { UsageError } from "../../src/base/errors.js";
import { isLocalTime, parseTime, parseWhen } from "../../src/base/time.js";

beforeEach(() => {
  vi.stubEnv("TZ", "Europe/Berlin");
});
afterEach(() => {
  vi.unstubAllEnvs();
});

test.each([
  ["2026-12-25T09:00:00Z", "2026-12-25T09:00:00.000Z"],
  ["2026-12-25T09:00:00.123456+05:30", "2026-12-25T03:30:00.123Z"],
  ["2026-12-25 09:00:00-08", "2026-12-25T17:00:00.000Z"],
  ["2026-12-25 09:00 UTC", "2026-12-25T09:00:00.000Z"],
  ["2026-12-25 09:00", "2026-12-25T08:00:00.000Z"],
  ["2026-07-01T09:00:00", "2026-07-01T07:00:00.000Z"],
  ["2026-12-25", "2026-12-24T23:00:00.000Z"],
  ["2026-03-29 03:00", "2026-03-29T01:00:00.000Z"],
  ["2026-10-25 02:30+01:00", "2026-10-25T01:30:00.000Z"],
  ["20261225T090000Z", "2026-12-25T09:00:00.000Z"],
  ["2026/12/25 9:00", "2026-12-25T08:00:00.000Z"],
  ["2027-1-5\u00a0 09:00 gmt", "2027-01-05T09:00:00.000Z"],
  ["2026-12-25, 9:00\u202fPM", "2026-12-25T20:00:00.000Z"],
  ["2026-12-25 12:30 am +00:00", "2026-12-25T00:30:00.000Z"],
  ["2028-02-29T00:00Z", "2028-02-29T00:00:00.000Z"],
])("in Berlin, %s is %s", (text, iso) => {
  expect(new Date(parseTime(text, "runAt")).toISOString()).toBe(iso);
});

test.each([
  ["03/04/2026", "the day or the month can come first"],
  ["2026-02-30 09:00", "day that does not exist"],
  ["2026-13-01T09:00Z", "day that does not exist"],
  ["2026-12-25 25:00", "time of day that does not exist"],
  ["2026-12-25T09:00+25:00", "offset that does not exist"],
  ["2026-12-25 13:00 pm", "time of day that does not exist"],
  ["2026-12-25 09:00 CST", "does not end in an offset"],
  ["2026-12-25T09:00:00 02:00", "%2B02:00"],
  ["2026-03-29 02:30", "a clock change skips it"],
  ["2026-10-25 02:30", "+02:00 for the first time or +01:00 for the second"],
  ["1969-12-31T23:59:59Z", "1970 to 9999"],
  ["0026-12-25T09:00Z", "1970 to 9999"],
  [new Date(Date.UTC(10_000, 0)), "1970 to 9999"],
  [new Date(Number.NaN), "an invalid Date"],
  [1_798_189_200, "seconds or milliseconds"],
  ["tomorrow", "not a time"],
  [undefined, "not a time"],
])("%j is refused with its cause", (value, cause) => {
  expect(() => parseTime(value, "runAt")).toThrow(UsageError);
  expect(() => parseTime(value, "runAt")).toThrow(/^runAt is /);
  expect(() => parseTime(value, "runAt")).toThrow(cause);
});

test.each([
  ["2h", 2, -2],
  [" 1 hour and 30 minutes ", 1.5, -1.5],
  ["in 2h", 2, 2],
  ["+2h", 2, 2],
  ["2 hours from now", 2, 2],
  ["2h ago", -2, -2],
  ["-2h", -2, -2],
  ["now", 0, 0],
])("%j is %d hours from now where a time lies ahead, and %d where it lies back", (text, ahead, back) => {
  expect(parseWhen(text, "runAt", "ahead")).toEqual({ fromNowMs: ahead * 3_600_000 });
  expect(parseWhen(text, "since", "back")).toEqual({ fromNowMs: back * 3_600_000 });
});

test.each(["2026-12-25T09:00Z", "20261225T0900Z", "2026.12.25 10:00"])("%s is a time and no duration", (text) => {
  expect(parseWhen(text, "runAt", "ahead")).toEqual({ time: Date.UTC(2026, 11, 25, 9) });
});

test.each([
  ["90", "has no unit"],
  ["2M", "minutes or months"],
  ["03.04.2026", "the day or the month can come first"],
  ["25 Dec 2026", "not a time"],
  ["9am", "not a time"],
  ["1798189200", "not a time"],
])("%s is refused as a time and as a duration", (text, cause) => {
  expect(() => parseWhen(text, "runAt", "ahead")).toThrow(cause);
});

test("only a date or time without a zone is local", () => {
  const texts = ["2026-12-25", "2026-12-25 09:00:00.5", "2026-12-25 9:00 pm", "2026-12-25T09:00Z", "2h", "nonsense"];

  expect(texts.filter(isLocalTime)).toEqual(texts.slice(0, 3));
});

test("a clock change of half an hour is noticed too", () => {
  vi.stubEnv("TZ", "Australia/Lord_Howe");
  expect(() => parseTime("2026-04-05 01:45", "runAt")).toThrow("repeats it");
});

test("every Date in range, and its ISO text, gives its own time", () => {
  const dates = fc.date({ min: new Date(0), max: new Date("9999-12-31T23:59:59.999Z"), noInvalidDate: true });
  fc.assert(
    fc.property(dates, (date) => {
      expect(parseTime(date, "runAt")).toBe(date.getTime());
      expect(parseTime(date.toISOString(), "runAt")).toBe(date.getTime());
    }),
  );
});

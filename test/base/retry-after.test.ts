import fc from "fast-check";
import { afterEach, expect, test, vi } from "vitest";
import { maxRetryAfterMs, readRetryAfter } from "../../src/base/retry-after.js";

const now = Date.UTC(2026, 10, 6, 8, 0, 0);
const waitFor = (headers: Record<string, string>, at = now) => readRetryAfter((name) => headers[name], at);

afterEach(() => void vi.unstubAllEnvs());

test.each([
  ["120", 120_000],
  [" 0 ", 0],
  ["1.5", 1500],
  ["Fri, 06 Nov 2026 08:00:30 GMT", 30_000],
  ["Friday, 06-Nov-26 08:00:30 GMT", 30_000],
  ["Fri Nov  6 08:00:30 2026", 30_000],
  ["Sunday, 06-Nov-94 08:49:37 GMT", 0],
  ["9".repeat(400), maxRetryAfterMs],
  ["-1", null],
  ["", null],
  ["soon", null],
  ["Fri, 06 Foo 2026 08:00:30 GMT", null],
])("Retry-After is read or ignored (case %#)", (value, expected) => {
  expect(waitFor({ "retry-after": value })).toBe(expected);
});

test("a header in milliseconds wins over the rounded one in seconds", () => {
  expect(waitFor({ "retry-after-ms": "250.2", "retry-after": "1" })).toBe(251);
  expect(waitFor({ "x-amz-retry-after": "1500" })).toBe(1500);
});

test("a rate limit's reset counts only once the allowance is used up", () => {
  for (const reset of [now / 1000 + 90, now + 90_000, 90].map(String)) {
    expect(waitFor({ "x-ratelimit-reset": reset, "x-ratelimit-remaining": "0" })).toBe(90_000);
    expect(waitFor({ "x-ratelimit-reset": reset, "x-ratelimit-remaining": "1" })).toBeNull();
  }
});

test("all three date layouts give the same wait, whatever the machine's time zone", () => {
  vi.stubEnv("TZ", "Pacific/Auckland");
  fc.assert(
    fc.property(fc.integer({ min: 1e9, max: 5e9 }), fc.nat(86_400), (nowSeconds, seconds) => {
      const date = new Date((nowSeconds + seconds) * 1000);
      const [weekday, day, month, year = "", clock] = date.toUTCString().split(/,? /);
      const longWeekday = date.toLocaleDateString("en-US", { weekday: "long", timeZone: "UTC" });
      const layouts = [
        date.toUTCString(),
        `${longWeekday}, ${day}-${month}-${year.slice(2)} ${clock} GMT`,
        `${weekday} ${month} ${day?.replace(/^0/, " ")} ${clock} ${year}`,
      ];
      for (const text of layouts) expect(waitFor({ "retry-after": text }, nowSeconds * 1000)).toBe(seconds * 1000);
    }),
  );
});

test("any headers give no wait, or a whole one within the bound", () => {
  const name = fc.constantFrom("retry-after", "retry-after-ms", "x-amz-retry-after", "x-ratelimit-reset");
  const value = fc.oneof(
    fc.string(),
    fc.double().map(String),
    fc.bigInt().map(String),
    fc.date().map((date) => date.toUTCString()),
  );
  fc.assert(
    fc.property(fc.dictionary(name, value), (headers) => {
      const wait = waitFor({ ...headers, "x-ratelimit-remaining": "0" });
      return wait === null || (Number.isInteger(wait) && wait >= 0 && wait <= maxRetryAfterMs);
    }),
    { numRuns: 1000 },
  );
});

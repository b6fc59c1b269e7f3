import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { UsageError } from "../../../src/base/errors.js";
import { decideRetry, type RetryInput, resolveRetry } from "../../../src/engine/job/retry-policy.js";

const [second, minute, hour, day] = [1000, 60_000, 3_600_000, 86_400_000];
const resolve = (option: unknown) => resolveRetry(option, 'Job "report": retry');

type Situation = Partial<RetryInput["failure"] & Pick<RetryInput, "attempt" | "now" | "random">>;

function decide(option: unknown, { attempt = 1, now = 0, random = 0.5, ...failure }: Situation = {}) {
  return decideRetry({
    policy: resolve(option),
    failure: { kind: "transient", retryAfterMs: null, overload: false, ...failure },
    firstAttemptAt: 0,
    attempt,
    now,
    random,
  });
}

/** Every wait of a job that always fails at once, and then why it died. */
function lifeOf(option: unknown, situation: Situation = {}): (number | string)[] {
  const waits: number[] = [];
  for (let now = 0; ; ) {
    const decision = decide(option, { ...situation, attempt: waits.length + 1, now });
    if (decision.action === "dead") return [...waits, decision.reason];
    waits.push(decision.waitMs);
    now += decision.waitMs;
  }
}

describe("deciding", () => {
  test("by default a job gets 6 attempts within 2 hours, with waits that stray by a quarter", () => {
    expect(lifeOf(undefined)).toEqual([5 * second, 15 * second, 45 * second, 2 * minute, 5 * minute, "exhausted"]);
    expect([0, 1].map((random) => lifeOf(undefined, { random })[0])).toEqual([3750, 6250]);
    expect(resolve(undefined).deadlineMs).toBe(2 * hour);
  });

  test("a permanent error is never retried", () => {
    expect(lifeOf({ maxAttempts: 50 }, { kind: "permanent", retryAfterMs: 5 })).toEqual(["permanent"]);
  });

  test("an unknown error gets 3 attempts, unless the job sets maxAttempts", () => {
    expect(lifeOf({ backoff: [10] }, { kind: "unknown" })).toEqual([10, 10, "exhausted"]);
    expect(lifeOf("external-api", { kind: "unknown" })).toHaveLength(3);
    expect(lifeOf({ maxAttempts: 5 }, { kind: "unknown" })).toHaveLength(5);
    expect(lifeOf({ maxAttempts: 2 }, { kind: "unknown" })).toHaveLength(2);
  });

  test("a payment is retried only for a known transient error", () => {
    expect(lifeOf("payment")).toEqual([30 * second, 5 * minute, "exhausted"]);
    expect(lifeOf("payment", { kind: "unknown" })).toEqual(["exhausted"]);
  });

  test.each([
    ["user-facing", 5],
    ["external-api", 10],
    ["heavy", 3],
    ["none", 1],
  ])("the %s preset fits its %i attempts within its deadline", (preset, attempts) => {
    expect(lifeOf(preset, { random: 1 }).slice(attempts - 1)).toEqual(["exhausted"]);
  });

  test("the last listed wait repeats, and a growing one stops at its max", () => {
    expect(lifeOf({ maxAttempts: 4, backoff: [1, 2], jitter: 0 })).toEqual([1, 2, 2, "exhausted"]);
    const backoff = { initial: 100, factor: 3, max: "1s" };
    expect(lifeOf({ backoff, jitter: 0 })).toEqual([100, 300, 900, 1000, 1000, "exhausted"]);
  });

  test("a retry that would start after the deadline is not made", () => {
    expect(lifeOf({ backoff: ["10m"], deadline: "25m" })).toEqual([10 * minute, 10 * minute, "deadline"]);
    expect(decide({ backoff: [0] }, { now: 3 * hour })).toEqual({ action: "dead", reason: "deadline" });
  });

  test("jitter and overload do not push a retry over the deadline", () => {
    const decision = decide({ backoff: ["10m"], deadline: "11m" }, { random: 1, overload: true });
    expect(decision).toEqual({ action: "retry", waitMs: 11 * minute });
  });

  test("long waits and long lists are not cut short by the defaults", () => {
    expect(lifeOf({ maxAttempts: 4, backoff: ["1h", "6h", "1d"] })).toEqual([hour, 6 * hour, day, "exhausted"]);
    expect(lifeOf({ backoff: [1, 2, 3, 4, 5, 6, 7], jitter: 0 })).toEqual([1, 2, 3, 4, 5, 6, 7, "exhausted"]);
    expect(lifeOf({ maxAttempts: 100 })).toHaveLength(100);
  });

  test("a Retry-After beyond the deadline ends the job", () => {
    expect(decide(undefined, { retryAfterMs: 3 * hour })).toEqual({ action: "dead", reason: "deadline" });
  });

  test("a Retry-After shorter than the backoff does not speed it up", () => {
    expect(decide(undefined, { retryAfterMs: 10 })).toEqual({ action: "retry", waitMs: 5 * second });
  });

  test("an overloaded database gets waits that grow faster", () => {
    const waits = [10 * second, minute, 6 * minute, 15 * minute, 15 * minute];
    expect(lifeOf(undefined, { overload: true })).toEqual([...waits, "exhausted"]);
  });

  test.each([31, 64, 1100])("the wait after attempt %i is capped", (attempt) => {
    const option = { maxAttempts: 2000, backoff: { initial: "1s", factor: 2, max: "10m" } };
    for (const overload of [false, true]) {
      expect(decide(option, { attempt, overload, random: 1 })).toEqual({ action: "retry", waitMs: 10 * minute });
    }
  });
});

describe("for any policy", () => {
  const fraction = fc.double({ min: 0, max: 1, noNaN: true }).map(Math.abs);
  const growing = fc.record({
    initial: fc.integer({ min: 1, max: hour }),
    factor: fc.double({ min: 1, max: 100, noNaN: true }),
    max: fc.integer({ min: hour, max: day }),
  });
  const backoff = fc.oneof(fc.array(fc.nat(day), { minLength: 1 }), growing);
  const option = fc.record({ maxAttempts: fc.integer({ min: 1, max: 1200 }), backoff, jitter: fraction });
  const situation = fc.record({
    attempt: fc.integer({ min: 1, max: 1200 }),
    now: fc.nat(day),
    random: fraction,
    overload: fc.boolean(),
    retryAfterMs: fc.option(fc.nat(day)),
  });

  test("a wait is whole, never below Retry-After and never past the deadline", () => {
    fc.assert(
      fc.property(option, fc.integer({ min: 1, max: 5 * day }), situation, (given, deadline, failed) => {
        const decision = decide({ ...given, deadline }, failed);
        if (decision.action === "dead") return;
        expect(Number.isSafeInteger(decision.waitMs)).toBe(true);
        expect(decision.waitMs).toBeGreaterThanOrEqual(failed.retryAfterMs ?? 0);
        expect(failed.now + decision.waitMs).toBeLessThanOrEqual(deadline);
      }),
      { numRuns: 2000 },
    );
  });

  test("overload never shortens a wait", () => {
    fc.assert(
      fc.property(option, situation, (given, failed) => {
        const [calm, pressed] = [false, true].map((overload) => decide(given, { ...failed, overload }));
        if (calm?.action === "retry" && pressed?.action === "retry") return pressed.waitMs >= calm.waitMs;
        return calm?.action === pressed?.action;
      }),
    );
  });

  test("without a deadline of its own, a job gets all its attempts", () => {
    fc.assert(
      fc.property(option, fraction, (given, random) => {
        return lifeOf({ ...given, maxAttempts: (given.maxAttempts % 60) + 1 }, { random }).at(-1) === "exhausted";
      }),
    );
  });

  test("the resolved policy survives JSON", () => {
    fc.assert(
      fc.property(option, (given) => void expect(JSON.parse(JSON.stringify(resolve(given)))).toEqual(resolve(given))),
    );
  });
});

test.each<[unknown, string]>([
  ["paymnet", 'but it is "paymnet". Did you mean "payment"?'],
  ["constructor", '"payment", but it is "constructor".'],
  [{ maxAtempts: 3 }, 'retry: there is no option "maxAtempts". Did you mean "maxAttempts"?'],
  [{ backoff: { intial: "1s" } }, 'retry.backoff: there is no option "intial". Did you mean "initial"?'],
  [3, "must be the name of a preset or an object"],
  [null, "but it is null"],
  [{ maxAttempts: 0 }, "retry.maxAttempts must be a whole number from 1 to 10,000, but it is 0."],
  [{ maxAttempts: 2.5 }, "but it is 2.5"],
  [{ maxAttempts: Number.POSITIVE_INFINITY }, "but it is Infinity"],
  [{ maxAttempts: "3" }, 'but it is "3"'],
  [{ jitter: 25 }, "retry.jitter must be a number from 0 to 1"],
  [{ jitter: Number.NaN }, "but it is NaN"],
  [{ backoff: [] }, "lists 0 waits"],
  [{ backoff: "5s" }, 'must be a list such as ["30s", "2m"]'],
  [{ backoff: ["5s", "5"] }, "retry.backoff[1]"],
  [{ backoff: { factor: 2 } }, "retry.backoff.initial needs a first wait"],
  [{ backoff: { initial: "1m", max: "1s" } }, "max is shorter than initial"],
  [{ backoff: { initial: "1s", factor: 0.5 } }, "retry.backoff.factor must be a number from 1 to 100"],
  [{ deadline: 0 }, "leaves no time for a retry"],
  [{ deadline: -5 }, "retry.deadline"],
])("the option %j is refused with the cause", (option, message) => {
  expect(() => resolve(option)).toThrow(UsageError);
  expect(() => resolve(option)).toThrow(message);
  expect(() => resolve(option)).toThrow('Job "report"');
});

import { describe, expect, test } from "vitest";
import { heldMs } from "../../../src/engine/claim/limits/holds.js";
import { resolveRetry } from "../../../src/engine/job/retry-policy.js";
import { decideEnding, ownFailure } from "../../../src/engine/settle/ending.js";
import {
  afterErrors,
  afterSuccesses,
  closedBreaker,
  limitChanged,
  topCause,
} from "../../../src/features/breaker/policy.js";

const policy = { after: 2, probeEveryMs: 1_000 };
const failure = (errorClass = "network") => ownFailure("Error", "Down.", errorClass, null);
const fail = (breaker, ...classes) =>
  afterErrors(
    breaker,
    classes.map((each) => failure(each).error),
    policy,
    { now: 10, lastSuccessAt: null },
  );
const open = fail(closedBreaker(null), "network", "network");
const succeed = (breaker, successes, facts = {}) =>
  afterSuccesses(breaker, { successes, busy: true, fullCap: 8, ...facts }, policy, 20);

describe("a breaker's states", () => {
  test("a failed probe leaves the limit alone, and is news only with a new class", () => {
    const probed = fail(open, "network");
    expect(limitChanged(open, probed)).toBe(false);
    expect(probed.outage.tally).toEqual(open.outage.tally);
    const { outage } = fail(probed, "auth");
    expect(outage.tally).toMatchObject({ count: 3, classes: ["network", "auth"] });
    expect(topCause(outage)).toMatchObject({ class: "network", count: 3 });
  });

  test("each step of the ramp needs as many successes as it lets run, and the last one closes it", () => {
    const caps = [];
    let breaker = succeed(open, 1);
    while (breaker.phase === "ramping") {
      caps.push(breaker.cap);
      expect(succeed(breaker, breaker.cap - 1)).toBe(breaker);
      breaker = succeed(breaker, breaker.cap);
    }
    expect(caps).toEqual([1, 2, 4]);
    expect(breaker).toEqual(closedBreaker("recovered"));
  });

  test("with no job left it closes only if one has succeeded", () => {
    expect(succeed(open, 0, { busy: false })).toBe(open);
    expect(succeed(open, 1, { busy: false }).phase).toBe("closed");
  });

  test("a new probeEvery applies to a breaker that is open", () => {
    const changed = afterSuccesses(open, { successes: 0, busy: true, fullCap: 8 }, { after: 2, probeEveryMs: 5 }, 20);
    expect(limitChanged(open, changed)).toBe(true);
  });
});

describe("held time", () => {
  const job = { name: "sync", queue: "api", runAt: 100, startedAt: 200, attempts: 2, firstAttemptAt: 50, rank: 0 };
  const end = (report, circumstances) =>
    decideEnding(
      { ...job, hasFailed: true, handBacks: 0, stepInDoubt: null },
      report,
      resolveRetry(undefined, "retry"),
      {
        now: 230,
        random: 0,
        heldMs: 40,
        ...circumstances,
      },
    ).next;

  test("only holds on the job count, only while it was due, and overlapping ones once", () => {
    const holds = [
      { kind: "queue", name: "api", since: 110, until: 150 },
      { kind: "job", name: "sync", since: 0, until: 120 },
      { kind: "job", name: "api", since: 0, until: null },
      { kind: "all", name: "", since: 190, until: null },
    ];
    expect(heldMs(job, holds)).toBe(60);
  });

  test("it is given back once, also when the attempt is handed back first", () => {
    expect(end({ outcome: "interrupted" }, {})).toMatchObject({ runAt: 100, firstAttemptAt: 50 });
    expect(end({ outcome: "failed", failure: failure() }, {})).toMatchObject({ attempts: 2, firstAttemptAt: 90 });
  });

  test("a refunded job also gets back its attempt, the time that it took and its Retry-After", () => {
    const report = { outcome: "failed", failure: { ...failure(), retryAfterMs: 500 } };
    expect(end(report, { refund: { attempt: true } })).toMatchObject({ attempts: 1, runAt: 730, firstAttemptAt: 620 });
  });
});

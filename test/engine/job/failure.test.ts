import { runInNewContext } from "node:vm";
import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import * as zodMini from "zod/mini";
import { DatabaseUnavailableError, EnqueueUnknownError, InvalidInputError } from "../../../src/base/errors.js";
import { causeLabel, type FailureOptions } from "../../../src/engine/job/failure.js";
import { PermanentError, TransientError } from "../../../src/engine/job/handler-errors.js";
import { failureFor, failureOf, summary, summaryOf } from "./real-failures.js";

const errorWith = (fields: object, message = "It broke") => Object.assign(new Error(message), fields);
const summaryFor = (thrown: unknown) => summary(failureFor(thrown));
const explode = () => {
  throw new Error("Do not touch");
};

describe("built-in rules", () => {
  test.each<[string, unknown]>([
    ["unknown other (Error), effect unknown", new Error("Something odd")],
    ["unknown other (ENOENT), effect unknown", errorWith({ code: "ENOENT", syscall: "open" })],
    ["unknown other (Error), effect unknown", errorWith({ status: 127 })],
    ["permanent bug (TypeError), effect unknown", new TypeError("x is not a function")],
    ["permanent bug (ReferenceError), effect unknown", runInNewContext("new ReferenceError('x is not defined')")],
    ["permanent auth (HTTP 401)", errorWith({ status: 401 })],
    ["permanent not-found (HTTP 404)", { statusCode: 404 }],
    ["transient unavailable (HTTP 503)", errorWith({ response: { status: 503 } })],
    ["transient rate-limit (HTTP 429), wait 2000", errorWith({ status: 429, headers: { "Retry-After": 2 } })],
    ["transient unavailable (HTTP 503)", new Response(null, { status: 503 })],
    ["transient network (ENOTFOUND)", new TypeError("fetch failed", { cause: errorWith({ code: "ENOTFOUND" }) })],
    ["transient network (EPIPE), effect unknown", errorWith({ code: "EPIPE" })],
    ["permanent auth (CERT_HAS_EXPIRED)", errorWith({ code: "CERT_HAS_EXPIRED" })],
    ["permanent validation (InvalidInputError)", new InvalidInputError("Too large")],
    ["transient unavailable (DatabaseUnavailableError)", new DatabaseUnavailableError("No answer")],
    ["transient network (EnqueueUnknownError), effect unknown", new EnqueueUnknownError("No answer")],
    ["transient rate-limit (QueueFullError)", errorWith({ name: "QueueFullError" })],
    ["transient timeout (TimeoutError), effect unknown", errorWith({ name: "TimeoutError" })],
  ])("%s (case %#)", (expected, thrown) => {
    expect(summaryFor(thrown)).toBe(expected);
  });

  test("a wrapped error is classified by the outermost cause that a rule knows", () => {
    const cause = errorWith({ status: 401, cause: errorWith({ code: "ECONNRESET" }) });
    expect(summaryFor(new Error("Sync failed", { cause: new Error("Page 2", { cause }) }))).toBe(
      "permanent auth (HTTP 401)",
    );
  });

  test("several failures at once are permanent only if all are", () => {
    const [gone, busy] = [errorWith({ status: 404 }), errorWith({ status: 429, headers: { "retry-after": "5" } })];
    expect(summaryFor(new AggregateError([gone, gone]))).toBe("permanent not-found (HTTP 404)");
    expect(summaryFor(new AggregateError([gone, busy]))).toBe("transient rate-limit (HTTP 429), wait 5000");
    expect(summaryFor(new AggregateError([gone, "odd"]))).toBe("unknown other (AggregateError), effect unknown");
  });

  test("a zod error is permanent and reads as a list of fields", async () => {
    const failure = await failureOf(() =>
      z.object({ to: z.string(), lines: z.array(z.number()) }).parse({ lines: ["x"] }),
    );
    expect(summary(failure)).toBe("permanent validation (ZodError), effect unknown");
    expect(failure.error.message).toMatch(/^to: [^\n;]+; lines\.0: [^\n;]+$/);
    expect(failure.error.stack).not.toContain('"expected"');
    expect((await failureOf(() => z.array(z.string()).parse(Array(9).fill(0)))).error.message).toMatch(/; and 4 more$/);
    expect(await summaryOf(() => zodMini.string().parse(1))).toMatch(/^permanent validation/);
  });

  test("the label is the same for jobs that fail for one cause", () => {
    const labels = ["A1", "B2"].flatMap((id) => [
      causeLabel(failureFor(errorWith({ code: `ORDER_${id}` }, `Order ${id} failed`)).error),
      causeLabel(failureFor({ name: id }).error),
    ]);
    expect(new Set(labels)).toEqual(new Set(["other (Error)", "other (Object)"]));
  });
});

describe("PermanentError and TransientError", () => {
  test("they decide the kind, and the class comes from the option, else the cause", () => {
    const cause = errorWith({ status: 404 });
    expect(summaryFor(new PermanentError("No"))).toBe("permanent other (PermanentError)");
    expect(summaryFor(new PermanentError("No", { class: "quota" }))).toBe("permanent quota (PermanentError)");
    expect(summaryFor(new TransientError("Not yet", { cause }))).toBe("transient not-found (HTTP 404)");
    expect(summaryFor(new Error("Outer", { cause: new PermanentError("No") }))).toBe("permanent other (Error)");
  });

  test("a doubtful cause leaves the effect unknown", () => {
    for (const cause of [errorWith({ status: 504 }), new Error("Odd"), "odd"]) {
      expect(failureFor(new PermanentError("No", { cause })).effectUnknown).toBe(true);
    }
  });

  test("retryAfter wins over the cause's header", () => {
    const cause = errorWith({ status: 429, headers: { "retry-after": "5" } });
    expect(failureFor(new TransientError("Later", { cause })).retryAfterMs).toBe(5000);
    expect(failureFor(new TransientError("Later", { cause, retryAfter: "2m" })).retryAfterMs).toBe(120_000);
  });

  test("a retryAfter that is no duration is reported without making the error permanent", () => {
    const failure = failureFor(new TransientError("Later", { retryAfter: "soon" }));
    expect(summary(failure)).toBe("transient other (TransientError)");
    expect(failure.error.message).toMatch(/^Later \(The wait is ignored\. .*soon/);
  });

  test("a subclass is recognised and keeps its own name", () => {
    class AccountClosed extends PermanentError {}
    expect(summaryFor(new AccountClosed("Closed"))).toBe("permanent other (AccountClosed)");
  });

  test("an error from another copy of the package is recognised", async () => {
    vi.resetModules();
    const copy = await import("../../../src/engine/job/handler-errors.js");
    const error = new copy.TransientError("Later", { retryAfter: 10 });
    expect(copy.TransientError).not.toBe(TransientError);
    expect(summaryFor(error)).toBe("transient other (TransientError), wait 10");
  });
});

describe("a job's classify function", () => {
  const gone = errorWith({ status: 404 });

  test("it changes the kind and nothing else", () => {
    expect(summary(failureFor(gone, { classify: () => "transient" }))).toBe("transient not-found (HTTP 404)");
    expect(failureFor(gone, { classify: () => undefined })).toEqual(failureFor(gone));
  });

  test("it does not overrule a thrown PermanentError", () => {
    expect(failureFor(new PermanentError("No"), { classify: () => "transient" }).error.kind).toBe("permanent");
  });

  test.each<[string, () => unknown, string]>([
    ["throws", explode, "It threw Error: Do not touch"],
    ["returns nonsense", () => "retry", 'returned "retry"'],
    ["is async and rejects", async () => explode(), "returned a value of type Promise"],
  ])("one that %s is noted, and the built-in rules apply", (_what, classify, note) => {
    const { error } = failureFor(gone, { classify: classify as FailureOptions["classify"] });
    expect(error.kind).toBe("permanent");
    expect(error.causes).toEqual([{ type: "ClassifyError", message: expect.stringContaining(note) }]);
  });
});

describe("what is stored", () => {
  test("a string or undefined becomes readable text", () => {
    expect(failureFor("out of paper", { step: "Print" }).error).toEqual({
      kind: "unknown",
      class: "other",
      type: "string",
      message: "out of paper",
      code: null,
      step: "Print",
      stack: null,
      causes: [],
    });
    expect(failureFor(undefined).error.message).toBe("undefined was thrown instead of an Error.");
  });

  const revoked = Proxy.revocable({}, {});
  revoked.revoke();
  const circular = new Error("Round");
  circular.cause = new AggregateError([circular, circular], "And round", { cause: circular });
  const endless = (): object => Object.defineProperty(new Error("Deeper"), "cause", { get: endless });

  test.each<[string, () => unknown]>([
    ["a symbol", () => Symbol("odd")],
    ["an object with no prototype", () => Object.create(null)],
    ["a revoked proxy", () => revoked.proxy],
    ["a proxy whose every trap throws", () => new Proxy({}, new Proxy({}, { get: () => explode }))],
    ["a getter that throws", () => Object.defineProperty(new Error(), "message", { get: explode })],
    ["headers that throw", () => errorWith({ status: 500, headers: { get: explode } })],
    ["a circular cause", () => circular],
    ["a cause without end", endless],
  ])("%s is an ordinary failure", (_what, make) => {
    const { error } = failureFor(make(), { classify: (thrown) => thrown as never });
    expect(error.message).not.toBe("");
    expect(error.causes.length).toBeLessThanOrEqual(5);
  });

  test("any value in any field gives a failure that survives JSON", () => {
    const anything = fc.anything({ withBigInt: true, withNullPrototype: true, withMap: true, withSparseArray: true });
    const value = fc.oneof(anything, fc.constantFrom(429, "ZodError", "AggregateError", "PrismaClientX", "40P01"));
    const fields = "name message stack code status response headers cause errors issues params query severity".split(
      " ",
    );
    fc.assert(
      fc.property(fc.oneof(anything, fc.dictionary(fc.constantFrom(...fields), value)), (thrown) => {
        const failure = failureFor(thrown);
        expect(JSON.parse(JSON.stringify(failure))).toEqual(failure);
      }),
      { numRuns: 1000 },
    );
  });

  test("a 10 MB error is capped and keeps its stack frames", () => {
    let thrown = new Error("word ".repeat(2_000_000));
    for (let depth = 0; depth < 8; depth++) thrown = new Error(thrown.message, { cause: thrown });
    const { error } = failureFor(thrown);
    expect(error.message.length).toBeLessThanOrEqual(2000);
    expect(error.stack?.length).toBeLessThanOrEqual(8000);
    expect(error.stack).toContain("failure.test.ts");
    expect(error.causes).toHaveLength(5);
    expect(JSON.stringify(error).length).toBeLessThan(21_000);
  });

  test("NUL and half an emoji do not reach the database", () => {
    const failure = failureFor(new Error("a\0b\ud83d", { cause: "c\0d" }));
    expect(JSON.stringify(failure)).not.toMatch(/\\u0000|\\ud83d/);
  });

  test("secrets are scrubbed from the message, stack, causes, type and code", () => {
    const text = "PLUMORCHARD at postgres://app:quince@db/main for dana@example.com";
    const thrown = errorWith({ name: "PLUMORCHARD", code: "PLUMORCHARD", cause: new Error(text) }, text);
    const classify = () => text as never;
    expect(JSON.stringify(failureFor(thrown, { secretValues: ["PLUMORCHARD"], classify }))).not.toMatch(
      /PLUMORCHARD|quince|dana@/,
    );
  });
});

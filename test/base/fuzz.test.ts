// Our own parsers get whatever people and other systems send. Each must answer, or refuse with an error of ours.

import { Readable } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import { MAX_DURATION_MS, parseDuration } from "../../src/base/duration.js";
import { UsageError } from "../../src/base/errors.js";
import { maxRetryAfterMs, readRetryAfter } from "../../src/base/retry-after.js";
import { parseTime } from "../../src/base/time.js";
import { decodeStream } from "../../src/cli/input/files.js";
import { readJobInputs } from "../../src/cli/input/json.js";
import { MAX_BODY_CHARS, readReport } from "../../src/features/monitors/report.js";
import { pingRoutes } from "../../src/http/ping.js";

const runs = { numRuns: 1_000 };

/** Text that is mostly made of a format's own words, so that it gets past the parser's first look. */
const textOf = (...words) =>
  fc
    .array(fc.oneof({ weight: 8, arbitrary: fc.constantFrom(...words) }, fc.string({ unit: "binary", maxLength: 3 })), {
      maxLength: 14,
    })
    .map((parts) => parts.join(""));

async function answerOrRefusal(parse) {
  try {
    return await parse();
  } catch (error) {
    if (!(error instanceof UsageError)) throw error;
    expect(error.message.length).toBeLessThan(1_000);
    return null;
  }
}

test("a duration is a whole number of milliseconds within its bounds", async () => {
  const texts = textOf(
    "0",
    "1",
    "90",
    "9".repeat(40),
    ".",
    ",",
    "-",
    " ",
    "ms",
    "s",
    "m",
    "M",
    "Hours",
    "y",
    " and ",
    "e9",
  );
  const property = fc.asyncProperty(fc.oneof(texts, fc.anything()), async (given) => {
    const ms = (await answerOrRefusal(() => parseDuration(given, "delay"))) ?? 0;
    expect(Number.isInteger(ms) && ms >= 0 && ms <= MAX_DURATION_MS).toBe(true);
  });
  await fc.assert(property, runs);
});

test("a time is one that a Date can hold", async () => {
  const texts = textOf(
    "2026-12-25",
    "2026-02-30",
    "9999",
    "-",
    "T",
    " ",
    "09:00",
    "24:61",
    ":00",
    ".123456",
    "Z",
    "+01:00",
    "/",
  );
  const property = fc.asyncProperty(fc.oneof(texts, fc.date(), fc.anything()), async (given) => {
    const time = (await answerOrRefusal(() => parseTime(given, "runAt"))) ?? 0;
    expect(new Date(time).getTime()).toBe(time);
  });
  await fc.assert(property, runs);
});

test("a Retry-After is no wait, or a whole one within the bound", () => {
  const texts = textOf(
    "Sun, ",
    "Sunday, ",
    "06",
    " ",
    "-",
    "Nov",
    "1994",
    "94",
    " 08:49:37",
    " 99:99:99",
    " GMT",
    ".",
    "9".repeat(400),
  );
  const property = fc.property(texts, (text) => {
    const ms = readRetryAfter((name) => (name === "retry-after" ? text : undefined), 1.8e12) ?? 0;
    expect(Number.isInteger(ms) && ms >= 0 && ms <= maxRetryAfterMs).toBe(true);
  });
  fc.assert(property, runs);
});

test("an input file is read to its end or refused, in whatever pieces its bytes come", async () => {
  const json = textOf(
    "[",
    "]",
    "{",
    "}",
    '"a"',
    '"',
    ":",
    ",",
    "\n",
    "\r\n",
    "1e999",
    "-0",
    "\\u",
    "\\",
    "null",
    "\ufeff",
    "é",
  );
  const encoded = fc
    .tuple(json, fc.constantFrom("utf8", "utf16le", "latin1"))
    .map(([text, how]) => Buffer.from(text, how));
  const files = fc.oneof({ weight: 4, arbitrary: encoded }, fc.uint8Array().map(Buffer.from));
  const read = (bytes, size) =>
    answerOrRefusal(async () => {
      async function* pieces() {
        for (let at = 0; at < bytes.length; at += size) yield bytes.subarray(at, at + size);
      }
      const values = [];
      const text = decodeStream(Readable.from(pieces()), "jobs.jsonl");
      for await (const { value } of readJobInputs(text, "jobs.jsonl")) values.push(value);
      return values;
    });
  const property = fc.asyncProperty(files, fc.integer({ min: 1, max: 9 }), async (bytes, size) => {
    expect(await read(bytes, size)).toEqual(await read(bytes, 1_000_000));
  });
  await fc.assert(property, runs);
});

test("what is kept of a ping's body is bounded, and fits a text column", () => {
  const texts = textOf(
    '{"error":',
    '{"step":',
    '"',
    "}",
    "[",
    "\0",
    "\ud83d",
    "\x1b[31m",
    "/ping/",
    "password=",
    "x".repeat(6_000),
  );
  const property = fc.property(fc.oneof(texts, fc.json()), (body) => {
    const report = readReport({ exitStatus: null, step: null, error: null, body }, []);
    for (const text of [report.body, report.step, report.error]) {
      expect((text ?? "").length).toBeLessThanOrEqual(MAX_BODY_CHARS);
      expect(text === null || (text.isWellFormed() && !text.includes("\0"))).toBe(true);
    }
  });
  fc.assert(property, runs);
});

test("a ping's address is answered without a server error", async () => {
  const routes = pingRoutes({ ping: async () => ({ outcome: "accepted" }) }, "the-key");
  const uuid = "0b1d5c7e-3a52-4d0e-9c55-7f1e2a9b6c44";
  const rest = textOf(
    "/",
    "backup",
    "start",
    "0",
    "256",
    "9".repeat(400),
    "%",
    "%00",
    "%2f",
    "..",
    "?rid=",
    "&create=1",
    uuid,
  );
  const property = fc.asyncProperty(fc.constantFrom("the-key/", uuid, ""), rest, async (head, tail) => {
    const { status } = await routes.request(`http://127.0.0.1/${head}${tail}`);
    expect([200, 400, 404]).toContain(status);
  });
  await fc.assert(property, runs);
});

import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { get } from "node:http";
import { runInNewContext } from "node:vm";
import axios from "axios";
import { Gaxios } from "gaxios";
import got from "got";
import { expect, test } from "vitest";
import { z } from "zod";
import { detailsOf } from "../../../src/engine/job/assert-ok.js";
import { failureIn } from "../../../src/engine/job/classify/returned.js";
import { startHttp } from "../../support/servers.js";
import { failureFor, summary } from "./real-failures.js";

async function failureOfValue(returned: unknown) {
  const thrown = failureIn(returned)?.thrown;
  expect(thrown).toBeDefined();
  await detailsOf(thrown);
  return failureFor(thrown);
}

const lenient: Record<string, (url: string) => Promise<unknown>> = {
  fetch: (url) => fetch(url),
  axios: (url) => axios.get(url, { proxy: false, validateStatus: null }),
  got: (url) => got(url, { throwHttpErrors: false, retry: { limit: 0 } }),
  "gaxios, on node-fetch": (url) => new Gaxios().request({ url, noProxy: [url], validateStatus: () => true }),
  "node:http": async (url) => (await once(get(url), "response"))[0],
};

test.each(Object.entries(lenient))("a failed response of %s has its status, wait and reason", async (_name, call) => {
  const { url } = await startHttp(({ path }) =>
    path === "/fine" ? {} : { status: 429, headers: { "retry-after": "3" }, body: { reason: "Too fast" } },
  );
  const failure = await failureOfValue(await call(url));
  expect(summary(failure)).toBe("transient rate-limit (HTTP 429), wait 3000");
  expect(failure.error.message).toContain("Too fast");
  expect(failureIn(await call(`${url}/fine`))).toBeUndefined();
});

test("an Error is thrown as it is, also one of another realm", () => {
  for (const error of [new TypeError("No"), new DOMException("No"), runInNewContext("new Error('No')")]) {
    expect(failureIn(error)?.thrown).toBe(error);
    expect(failureIn({ error })?.thrown).toBe(error);
  }
});

test.each<[string, unknown, string]>([
  ["Slack's answer", { ok: false, error: "channel_not_found" }, "permanent not-found (channel_not_found)"],
  [
    "Telegram's answer",
    { ok: false, error_code: 429, description: "Slow down", parameters: { retry_after: 2 } },
    "transient rate-limit (HTTP 429), wait 2000",
  ],
  ["a caught error", { success: false, error: "It broke" }, "unknown other (Error), effect unknown"],
  ["a caught message", { success: false, message: "It broke" }, "unknown other (Error), effect unknown"],
  ["an error alone", { error: "It broke" }, "unknown other (Error), effect unknown"],
  ["a flag with a message", { error: true, message: "It broke" }, "unknown other (Error), effect unknown"],
  ["a status of error", { status: "error", message: "It broke" }, "unknown other (Error), effect unknown"],
  [
    "an error beside an id",
    { success: false, orderId: 7, error: new Error("No") },
    "unknown other (Error), effect unknown",
  ],
  ["an error beside a status", { ok: false, status: 429, error: "No" }, "transient rate-limit (HTTP 429)"],
  ["GraphQL's refusal", { errors: [{ message: "Throttled" }] }, "unknown other (Error), effect unknown"],
  ["an error in words", { data: null, error: "It broke" }, "unknown other (Error), effect unknown"],
  ["GraphQL's errors", { data: null, errors: [{ message: "No" }] }, "unknown other (Error), effect unknown"],
  ["a failed safeParse", z.string().safeParse(1), "permanent validation (ZodError), effect unknown"],
  [
    "openapi-fetch's answer",
    { error: { message: "No" }, response: new Response(null, { status: 404 }) },
    "permanent not-found (HTTP 404)",
  ],
  [
    "a mail that reached nobody",
    {
      envelope: {},
      accepted: [],
      rejected: ["a@example.com"],
      rejectedErrors: [Object.assign(new Error("No"), { responseCode: 550, command: "RCPT TO" })],
    },
    "permanent validation (SMTP 550)",
  ],
])("%s is a failure", async (_what, returned, expected) => {
  expect(summary(await failureOfValue(returned))).toBe(expected);
});

test("a command fails unless it exits with 0", async () => {
  const run = (code: string) => spawnSync(process.execPath, ["-e", code]);
  expect(failureIn(run(""))).toBeUndefined();
  const { error } = await failureOfValue(run("console.error('No disk'); process.exit(3)"));
  expect(error.message).toBe("The command exited with status 3. No disk");
});

const [fine, busy] = [() => new Response(), () => new Response(null, { status: 429 })];
const rejected = { status: "rejected", reason: Object.assign(new Error("Busy"), { status: 429 }) };

test.each<[string, unknown]>([
  ["responses", [fine(), busy()]],
  ["settled calls", [{ status: "fulfilled", value: 1 }, rejected]],
  ["settled calls in a field", { results: [{ status: "fulfilled", value: 1 }, rejected] }],
  ["settled calls beside a verdict", { success: false, message: "No", results: [rejected] }],
  ["only the calls that failed", [rejected]],
  ["gathered errors", { errors: [rejected.reason] }],
  ["gathered errors beside a verdict", { success: false, sent: 5, errors: [rejected.reason] }],
])("a failure in a list of %s is not retried, since other calls may have worked", async (_what, returned) => {
  expect(summary(await failureOfValue(returned))).toBe("permanent rate-limit (HTTP 429), effect unknown");
});

test("the error of a list counts its failures and quotes the first", async () => {
  const settled = await Promise.allSettled([1, Promise.reject(new TypeError("No")), busy()]);
  expect((await failureOfValue(settled)).error.message).toMatch(/^2 of 3 calls failed.* The first: No$/);
  expect(failureIn(await Promise.allSettled([1, fine()]))).toBeUndefined();
  expect(failureIn(await Promise.allSettled([1, Promise.reject("No")]))).toBeDefined();
});

test.each<[string, unknown]>([
  ["nothing", null],
  ["a word", "error"],
  ["no error", { error: null }],
  ["an empty success", { data: null, error: null, count: null, status: 201, statusText: "Created" }],
  ["a count", { errors: 0 }],
  ["a report", { sent: 5, errors: [new Error("One bounced")] }],
  ["a row", { id: 7, data: null, error: { message: "An old failure" } }],
  ["a row with a state", { status: "failed", data: null, error: "An old failure" }],
  ["a clean report", { imported: 10, errors: [] }],
  ["a report with a count", { count: 10, errors: ["Row 3 is empty"] }],
  ["no errors", { errors: [] }],
  ["a measure", { error: 0.03 }],
  ["a message", { message: "Sent" }],
  ["a reason for doing nothing", { success: false, reason: "already sent" }],
  ["calls that all worked", { results: [{ status: "fulfilled", value: 1 }] }],
  ["data beside an error", { data: { rows: 3 }, error: { message: "Partly" } }],
  ["a link checker's finding", { status: 404 }],
  ["a fuller finding", { url: "/a", ok: false, status: 404, reason: "Not Found", headers: {} }],
  ["an answer of no", { ok: false }],
  ["a function's reply", { statusCode: 500, headers: {}, body: "" }],
  ["lines of a report", [{ ok: true }, { ok: false, error: "Bounced" }]],
  ["rejected applications", [{ status: "rejected", reason: "Too late" }]],
  ["a mail that reached somebody", { envelope: {}, accepted: ["a@example.com"], rejected: ["b@example.com"] }],
])("%s is a result", (_what, value) => {
  expect(failureIn(value)).toBeUndefined();
});

test("a value that cannot be read does not throw", () => {
  const { proxy, revoke } = Proxy.revocable({}, {});
  revoke();
  expect(failureIn(proxy)).toBeUndefined();
  expect(failureIn([proxy])).toBeUndefined();
});

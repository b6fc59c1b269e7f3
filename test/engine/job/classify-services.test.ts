import { mkdtempSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { build } from "rolldown";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { detailsOf } from "../../../src/engine/job/assert-ok.js";
import { failureIn } from "../../../src/engine/job/classify/returned.js";
import { startHttp } from "../../support/servers.js";
import { calls } from "./library-calls.js";
import { closedPort, failureFor, loopback, silentPort, summary } from "./real-failures.js";

type Client = keyof typeof calls;
type Answer = "refused" | "silence" | { status: number; body?: object | string; headers?: Record<string, string> };

const answer = (status: number, body: object | string = {}, headers: Record<string, string> = {}) => ({
  status,
  body,
  headers,
});
const google = (code: number, reason: string) =>
  answer(code, { error: { code, message: "No.", errors: [{ reason }] } });
const rpc = (code: number, status: string, details: object[] = []) =>
  answer(code, { error: { code, status, details } });
const s3 = (code: string) => answer(409, `<?xml version="1.0"?><Error><Code>${code}</Code></Error>`);
const resend = (statusCode: number, name: string, headers = {}) =>
  answer(statusCode, { statusCode, name, message: "No." }, headers);
const postgrest = (status: number, code: string) => answer(status, { code, message: "No.", details: null, hint: null });
const slack = (error: string) => answer(200, { ok: false, error });
const telegram = (code: number, parameters?: object) =>
  answer(code, { ok: false, error_code: code, description: "No.", parameters });
const anthropic = (message: string) =>
  answer(400, { type: "error", error: { type: "invalid_request_error", message } });

const plain: Client[] = ["fetch", "axios", "gaxios"];
const tables: Client[] = ["supabase", "supabase, throwing", "supabase, rethrown", "fetch"];
const models: Client[] = ["openai", "anthropic"];

const rows: [clients: Client[], given: Answer, expected: string][] = [
  [plain, google(403, "userRateLimitExceeded"), "transient rate-limit (HTTP 403)"],
  [plain, google(403, "dailyLimitExceeded"), "permanent quota (HTTP 403)"],
  [plain, google(403, "insufficientPermissions"), "permanent auth (HTTP 403)"],
  [plain, rpc(409, "ABORTED"), "transient conflict (HTTP 409)"],
  [plain, rpc(409, "ALREADY_EXISTS"), "permanent conflict (HTTP 409)"],
  [plain, rpc(429, "RESOURCE_EXHAUSTED", [{ retryDelay: "17s" }]), "transient rate-limit (HTTP 429), wait 17000"],
  [plain, s3("ConditionalRequestConflict"), "transient conflict (HTTP 409)"],
  [plain, s3("OperationAborted"), "transient conflict (HTTP 409)"],
  [plain, s3("BucketAlreadyExists"), "permanent conflict (HTTP 409)"],
  [plain, answer(409, {}, { "retry-after": "1" }), "transient conflict (HTTP 409), wait 1000, effect unknown"],
  [plain, answer(403, { message: "A secondary rate limit" }), "transient rate-limit (HTTP 403), wait 60000"],

  [["resend", "fetch"], resend(409, "concurrent_idempotent_requests"), "transient conflict (HTTP 409), effect unknown"],
  [["resend", "fetch"], resend(409, "invalid_idempotent_request"), "permanent conflict (HTTP 409), effect unknown"],
  [
    ["resend"],
    resend(429, "rate_limit_exceeded", { "retry-after": "2" }),
    "transient rate-limit (HTTP 429), wait 2000",
  ],
  [["resend"], resend(429, "monthly_quota_exceeded"), "permanent quota (HTTP 429)"],
  [["resend"], resend(429, "daily_quota_exceeded", { "retry-after": "9" }), "transient quota (HTTP 429), wait 9000"],
  [["resend"], resend(422, "invalid_parameter"), "permanent validation (HTTP 422)"],
  [["resend", "supabase"], answer(502, "<html>Oops</html>"), "transient unavailable (HTTP 502), effect unknown"],
  [["resend", "supabase auth"], "refused", "transient network, effect unknown"],

  [tables, postgrest(409, "23505"), "permanent conflict (SQLSTATE 23505)"],
  [tables, postgrest(500, "40P01"), "transient conflict (SQLSTATE 40P01)"],
  [tables, postgrest(500, "57014"), "transient timeout (SQLSTATE 57014), overload"],
  [tables, postgrest(504, "PGRST003"), "transient timeout (PGRST003), overload"],
  [tables, postgrest(406, "PGRST116"), "permanent not-found (PGRST116)"],
  [tables, postgrest(401, "PGRST301"), "permanent auth (PGRST301)"],
  [["supabase"], postgrest(402, "PT402"), "permanent quota (HTTP 402)"],
  [["supabase"], answer(401, { message: "Invalid API key" }), "permanent auth (HTTP 401)"],
  [["supabase auth", "supabase functions"], answer(429), "transient rate-limit (HTTP 429)"],
  [["supabase storage"], answer(400, { statusCode: "404", message: "No." }), "permanent not-found (HTTP 404)"],

  [["slack"], answer(429, {}, { "retry-after": "60" }), "transient rate-limit (HTTP 429), wait 60000"],
  [["slack, out of retries"], answer(429, {}, { "retry-after": "0" }), "transient rate-limit (HTTP 429), wait 0"],
  [["slack"], slack("invalid_auth"), "permanent auth (invalid_auth)"],
  [["slack"], slack("channel_not_found"), "permanent not-found (channel_not_found)"],
  [["slack"], slack("msg_too_long"), "permanent validation (msg_too_long)"],
  [["slack"], slack("internal_error"), "transient unavailable (internal_error), effect unknown"],
  [["slack", "sendgrid"], answer(503), "transient unavailable (HTTP 503)"],

  [["telegram", "fetch"], telegram(429, { retry_after: 60 }), "transient rate-limit (HTTP 429), wait 60000"],
  [["telegram"], telegram(403), "permanent auth (HTTP 403)"],

  [["sendgrid"], answer(429, {}, { "retry-after": "5" }), "transient rate-limit (HTTP 429), wait 5000"],
  [["sendgrid"], answer(401, { errors: [{ message: "Maximum credits exceeded" }] }), "permanent quota (HTTP 401)"],
  [["sendgrid"], answer(400, { errors: [{ message: "No such sender" }] }), "permanent validation (HTTP 400)"],

  [["anthropic", "fetch"], anthropic("Your credit balance is too low to go on."), "permanent quota (HTTP 400)"],
  [["anthropic"], anthropic("max_tokens is required"), "permanent validation (HTTP 400)"],
  [["openai", "fetch"], answer(429, { error: { type: "insufficient_quota" } }), "permanent quota (HTTP 429)"],
  [models, answer(409), "transient conflict (HTTP 409)"],
  [["stripe"], answer(402, { error: { type: "card_error" } }), "permanent validation (HTTP 402)"],

  [[...models, "axios", "gaxios", "slack", "stripe", "supabase"], "silence", "transient timeout, effect unknown"],
  [
    [
      ...models,
      ...tables,
      "gaxios",
      "slack",
      "telegram",
      "sendgrid",
      "stripe",
      "supabase storage",
      "supabase functions",
    ],
    "refused",
    "transient network (ECONNREFUSED)",
  ],
];

const cases = rows.flatMap(([clients, given, expected]) => clients.map((client) => ({ client, given, expected })));

async function urlFor(given: Answer): Promise<string> {
  if (given === "refused") return loopback(await closedPort());
  return given === "silence" ? loopback(await silentPort()) : (await startHttp(() => given)).url;
}

/** Treats the call as a worker does, so a failure may be thrown or returned. */
async function failureThrough(through: typeof calls, client: Client, given: Answer) {
  // Supabase's auth client prints what it fails with.
  vi.spyOn(console, "error").mockImplementation(() => {});
  const call: Promise<unknown> = through[client](await urlFor(given), given === "silence" ? 50 : 20_000);
  const found = await call.then(failureIn, (thrown: unknown) => ({ thrown }));
  if (found === undefined) throw new Error("The call passed for a success.");
  await detailsOf(found.thrown);
  return failureFor(found.thrown);
}

let folder: string;
let minified: typeof calls;

beforeAll(async () => {
  folder = mkdtempSync(join(tmpdir(), "jobwarden-minified-"));
  await build({
    input: join(import.meta.dirname, "library-calls.ts"),
    platform: "node",
    logLevel: "silent",
    output: { dir: folder, format: "cjs", minify: true, entryFileNames: "calls.cjs", chunkFileNames: "[hash].cjs" },
  });
  minified = createRequire(import.meta.url)(join(folder, "calls.cjs")).calls;
}, 120_000);

afterAll(() => rmSync(folder, { recursive: true }));

describe.each(["as published", "minified"])("clients %s", (form) => {
  test.for(cases)("$client: $expected", async ({ client, given, expected }) => {
    const found = summary(await failureThrough(form === "minified" ? minified : calls, client, given));
    // Without a code, the label is the name of a class.
    expect(expected.includes("(") ? found : found.replace(/ \(.+\)/, "")).toBe(expected);
  });
});

test("the bundle has lost the names of its classes", async () => {
  expect((await failureThrough(calls, "openai", answer(409))).error.type).toBe("ConflictError");
  expect((await failureThrough(minified, "openai", answer(409))).error.type).not.toBe("ConflictError");
});

test.for<Client>(["fetch", "axios", "gaxios", "sendgrid", "openai", "anthropic", "stripe"])(
  "the message from %s has the provider's reason once",
  async (client) => {
    const { error } = await failureThrough(calls, client, answer(400, { error: { message: "The sender is unknown" } }));
    expect(error.message.split("The sender is unknown")).toHaveLength(2);
  },
);

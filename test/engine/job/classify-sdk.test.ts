import Anthropic from "@anthropic-ai/sdk";
import { DynamoDBClient, ListTablesCommand } from "@aws-sdk/client-dynamodb";
import { request } from "@octokit/request";
import OpenAI from "openai";
import Stripe from "stripe";
import { describe, expect, test, vi } from "vitest";
import { startHttp } from "../../support/servers.js";
import { closedPort, failureFor, loopback, silentPort, summaryOf, thrownBy } from "./real-failures.js";

type Call = (url: string, timeout?: number) => Promise<unknown>;
type Case = [what: string, expected: string, status: number, body: object, headers?: Record<string, string>];

function classifies(call: Call, cases: Case[]) {
  test.for(cases)("%s is %s", async ([, expected, status, body, headers]) => {
    const { url, requests } = await startHttp(() => ({ status, body, headers }));
    expect(await summaryOf(() => call(url))).toBe(expected);
    expect(requests).toHaveLength(1);
  });

  test("a refused connection is transient and had no effect", async () => {
    const url = loopback(await closedPort());
    expect(await summaryOf(() => call(url))).toBe("transient network (ECONNREFUSED)");
  });

  test("a timeout is transient and may have had an effect", async () => {
    const url = loopback(await silentPort());
    expect(await summaryOf(() => call(url, 100))).toMatch(/^transient timeout \(\w+\), effect unknown$/);
  });
}

describe("Stripe", () => {
  const call: Call = (url, timeout = 20_000) => {
    const { hostname: host, port } = new URL(url);
    const options = { host, port, protocol: "http", maxNetworkRetries: 0, telemetry: false, timeout } as const;
    return new Stripe("sk_test_dummy", options).customers.create({});
  };
  const body = (type: string, code?: string) => ({ error: { type, code, message: "Stripe says no." } });
  const invalid = (code?: string) => body("invalid_request_error", code);

  classifies(call, [
    ["a declined card", "permanent validation (HTTP 402)", 402, body("card_error", "card_declined")],
    ["a bad key", "permanent auth (HTTP 401)", 401, invalid()],
    ["a missing customer", "permanent not-found (HTTP 404)", 404, invalid("resource_missing")],
    ["throttling as 400", "transient rate-limit (HTTP 400)", 400, invalid("rate_limit")],
    ["throttling as 429", "transient rate-limit (HTTP 429), wait 2000", 429, invalid(), { "retry-after": "2" }],
    ["a locked object", "transient conflict (HTTP 429)", 429, invalid("lock_timeout")],
    ["a key in use", "transient conflict (HTTP 409), effect unknown", 409, invalid("idempotency_key_in_use")],
    ["a 400 marked for retry", "transient validation (HTTP 400)", 400, invalid(), { "stripe-should-retry": "true" }],
    [
      "a 500 marked as final",
      "permanent unavailable (HTTP 500), effect unknown",
      500,
      body("api_error"),
      { "stripe-should-retry": "false" },
    ],
  ]);
});

describe("AWS DynamoDB", () => {
  // Left to itself, the SDK looks for credentials and a region at the instance metadata address.
  vi.stubEnv("AWS_EC2_METADATA_DISABLED", "true");
  const call: Call = (endpoint, requestTimeout = 20_000) =>
    new DynamoDBClient({
      endpoint,
      region: "us-east-1",
      credentials: { accessKeyId: "dummy", secretAccessKey: "dummy" },
      defaultsMode: "standard",
      maxAttempts: 1,
      requestHandler: { requestTimeout, throwOnRequestTimeout: true },
    }).send(new ListTablesCommand({}));
  const body = (name: string, message = "AWS says no.") => ({ __type: `com.amazonaws.dynamodb#${name}`, message });
  const named = (name: string, verdict: string): Case => [`${name} as 400`, `${verdict} (${name})`, 400, body(name)];
  const cancelled = "TransactionCanceledException";

  classifies(call, [
    named("ProvisionedThroughputExceededException", "transient rate-limit"),
    named("ThrottlingException", "transient rate-limit"),
    named("TransactionConflictException", "transient conflict"),
    named("ConditionalCheckFailedException", "permanent conflict"),
    named("ResourceNotFoundException", "permanent not-found"),
    named("UnrecognizedClientException", "permanent auth"),
    [
      "a clash of transactions",
      `transient conflict (${cancelled})`,
      400,
      body(cancelled, "[None, TransactionConflict]"),
    ],
    ["a failed condition", `permanent conflict (${cancelled})`, 400, body(cancelled, "[ConditionalCheckFailed, None]")],
    ["a bad request", "permanent validation (HTTP 400)", 400, body("ValidationException")],
    ["an outage", "transient unavailable (HTTP 503), wait 4000", 503, body("Unavailable"), { "retry-after": "4" }],
  ]);
});

describe("OpenAI", () => {
  const call: Call = (baseURL, timeout = 20_000) =>
    new OpenAI({ baseURL, apiKey: "dummy", maxRetries: 0, timeout }).models.retrieve("any");
  const body = (type: string, code?: string) => ({ error: { type, code, message: "OpenAI says no." } });

  classifies(call, [
    ["throttling", "transient rate-limit (HTTP 429), wait 350", 429, body("requests"), { "retry-after-ms": "350" }],
    ["a spent quota", "permanent quota (HTTP 429)", 429, body("insufficient_quota", "credit_balance_exhausted")],
    ["a bad key", "permanent auth (HTTP 401)", 401, body("invalid_request_error", "invalid_api_key")],
    ["a conflict", "transient conflict (HTTP 409)", 409, body("conflict")],
    ["a 503 marked as final", "permanent unavailable (HTTP 503)", 503, body("any"), { "x-should-retry": "false" }],
  ]);
});

describe("Anthropic", () => {
  const client = (baseURL: string, timeout = 20_000) =>
    new Anthropic({ baseURL, apiKey: "dummy", authToken: null, maxRetries: 0, timeout });
  const message = { model: "any", max_tokens: 1, messages: [] };
  const body = (type: string, error_code?: string) => ({
    type: "error",
    error: { type, message: "Anthropic says no.", details: { error_code } },
  });

  classifies(
    (url, timeout) => client(url, timeout).messages.create(message),
    [
      ["overload", "transient unavailable (HTTP 529)", 529, body("overloaded_error")],
      [
        "throttling",
        "transient rate-limit (HTTP 429), wait 9000",
        429,
        body("rate_limit_error"),
        { "retry-after": "9" },
      ],
      ["the monthly cap", "permanent quota (HTTP 429)", 429, body("rate_limit_error", "enforced_spend_limit_reached")],
      ["a bad key", "permanent auth (HTTP 401)", 401, body("authentication_error")],
    ],
  );

  test("overload in the middle of a stream is transient", async () => {
    const events = `event: error\ndata: ${JSON.stringify(body("overloaded_error"))}\n\n`;
    const { url } = await startHttp(() => ({ headers: { "content-type": "text/event-stream" }, body: events }));
    const stream = await client(url).messages.create({ ...message, stream: true });
    expect(await summaryOf(() => stream[Symbol.asyncIterator]().next())).toBe(
      "transient unavailable (APIError), effect unknown",
    );
  });
});

describe("Octokit", () => {
  const call: Call = (baseUrl, timeout = 20_000) =>
    request("GET /user", { baseUrl, request: { signal: AbortSignal.timeout(timeout) } });
  const allowanceLeft = { "x-ratelimit-remaining": "4999", "x-ratelimit-reset": "4000000000" };

  classifies(call, [
    ["a missing right", "permanent auth (HTTP 403)", 403, { message: "Resource not accessible" }, allowanceLeft],
    ["a secondary limit", "transient rate-limit (HTTP 403), wait 60000", 403, { message: "A secondary rate limit" }],
    ["a real 500", "transient unavailable (HTTP 500), effect unknown", 500, { message: "Oops" }, allowanceLeft],
  ]);

  test("a used-up allowance waits for its reset", async () => {
    const headers = { "x-ratelimit-remaining": "0", "x-ratelimit-reset": "1800000090" };
    const { url } = await startHttp(() => ({ status: 403, headers, body: { message: "API rate limit exceeded" } }));
    expect(failureFor(await thrownBy(() => call(url)), { now: 1_800_000_000_000 })).toMatchObject({
      error: { kind: "transient", class: "rate-limit" },
      retryAfterMs: 90_000,
    });
  });
});

import { once } from "node:events";
import { connect } from "node:net";
import axios from "axios";
import got from "got";
import ky from "ky";
import { describe, expect, test } from "vitest";
import { assertOk } from "../../../src/engine/job/assert-ok.js";
import { startHttp } from "../../support/servers.js";
import { closedPort, failureOf, loopback, resettingPort, silentPort, startTcp, summaryOf } from "./real-failures.js";

const clients: Record<string, (url: string, timeout?: number) => Promise<unknown>> = {
  fetch: async (url, timeout = 20_000) => assertOk(await fetch(url, { signal: AbortSignal.timeout(timeout) })).text(),
  axios: (url, timeout = 20_000) => axios.get(url, { timeout, proxy: false }),
  got: (url, timeout = 20_000) => got(url, { retry: { limit: 0 }, timeout: { request: timeout } }),
  ky: (url, timeout = 20_000) => ky(url, { retry: 0, timeout }).text(),
};

describe.each(Object.entries(clients))("%s", (_name, get) => {
  test.each([
    [400, "permanent validation (HTTP 400)"],
    [401, "permanent auth (HTTP 401)"],
    [402, "permanent quota (HTTP 402)"],
    [403, "permanent auth (HTTP 403)"],
    [404, "permanent not-found (HTTP 404)"],
    [408, "transient timeout (HTTP 408)"],
    [409, "permanent conflict (HTTP 409)"],
    [422, "permanent validation (HTTP 422)"],
    [423, "transient conflict (HTTP 423)"],
    [429, "transient rate-limit (HTTP 429)"],
    [500, "transient unavailable (HTTP 500), effect unknown"],
    [502, "transient unavailable (HTTP 502), effect unknown"],
    [503, "transient unavailable (HTTP 503)"],
    [504, "transient timeout (HTTP 504), effect unknown"],
  ])("status %i is %s", async (status, expected) => {
    const { url } = await startHttp(() => ({ status }));
    expect(await summaryOf(() => get(url))).toBe(expected);
  });

  test("Retry-After is read from the response", async () => {
    const { url } = await startHttp(() => ({ status: 429, headers: { "Retry-After": "7" } }));
    expect(await summaryOf(() => get(url))).toBe("transient rate-limit (HTTP 429), wait 7000");
  });

  test("a refused connection is transient and had no effect", async () => {
    const url = loopback(await closedPort());
    expect(await summaryOf(() => get(url))).toBe("transient network (ECONNREFUSED)");
  });

  test("a reset connection is transient and may have had an effect", async () => {
    const url = loopback(await resettingPort());
    expect(await summaryOf(() => get(url))).toBe("transient network (ECONNRESET), effect unknown");
  });

  test("a body that is cut short is a network error, whatever the status was", async () => {
    const url = loopback(await startTcp((socket) => socket.end("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nhalf")));
    expect(await summaryOf(() => get(url))).toMatch(/^transient network \(\w+\), effect unknown$/);
  });

  test("the client's timeout is transient and may have had an effect", async () => {
    const url = loopback(await silentPort());
    expect(await summaryOf(() => get(url, 50))).toMatch(/^transient timeout \(\w+\), effect unknown$/);
  });

  test("a URL that cannot be parsed is permanent", async () => {
    expect(await summaryOf(() => get("not a url"))).toBe("permanent validation (ERR_INVALID_URL)");
  });
});

test("a call aborted through its signal counts as a timeout", async () => {
  const url = loopback(await silentPort());
  const controller = new AbortController();
  setTimeout(() => controller.abort(), 20);
  expect(await summaryOf(() => fetch(url, { signal: controller.signal }))).toBe(
    "transient timeout (AbortError), effect unknown",
  );
  expect(await summaryOf(() => axios.get(url, { proxy: false, signal: AbortSignal.timeout(20) }))).toBe(
    "transient timeout (CanceledError), effect unknown",
  );
});

test("a host whose every address refuses gives a readable message", async () => {
  const addresses = ["127.0.0.1", "127.0.0.2"].map((address) => ({ address, family: 4 }));
  const socket = connect({
    host: "two-addresses.test",
    port: await closedPort(),
    autoSelectFamily: true,
    lookup: (_host, _options, done) => done(null, addresses),
  });
  const failure = await failureOf(() => once(socket, "connect"));
  expect(failure).toMatchObject({ effectUnknown: false, error: { kind: "transient", type: "AggregateError" } });
  expect(failure.error.message).toContain("ECONNREFUSED");
  expect(failure.error.causes).toHaveLength(2);
});

test("a wait in the body, as Discord sends it, is read", async () => {
  const { url } = await startHttp(() => ({ status: 429, body: { retry_after: 1.25 } }));
  expect((await failureOf(() => axios.get(url, { proxy: false }))).retryAfterMs).toBe(1250);
});

test("an error page that fails to parse as JSON is not taken for a bug", async () => {
  const { url } = await startHttp(() => ({ status: 502, body: "<html>Bad gateway</html>" }));
  expect(await summaryOf(async () => (await fetch(url)).json())).toBe("unknown other (SyntaxError), effect unknown");
});

test("a client's error is stored without the request's headers", async () => {
  const { url } = await startHttp(() => ({ status: 401 }));
  const failure = await failureOf(() => axios.get(url, { proxy: false, headers: { "x-tenant": "plum-orchard" } }));
  expect(JSON.stringify(failure)).not.toContain("plum-orchard");
});

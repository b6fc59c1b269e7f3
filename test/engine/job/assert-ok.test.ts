import { inspect } from "node:util";
import { expect, test } from "vitest";
import { UsageError } from "../../../src/base/errors.js";
import { assertOk, detailsOf, HttpError } from "../../../src/engine/job/assert-ok.js";
import { PermanentError } from "../../../src/engine/job/handler-errors.js";
import { startHttp } from "../../support/servers.js";
import { gate } from "../../support/wait.js";
import { failureFor, loopback, startTcp, thrownBy } from "./real-failures.js";

test("a 2xx response comes back with its body unread", async () => {
  const { url } = await startHttp(() => ({ status: 201, body: { id: 7 } }));
  expect(await assertOk(await fetch(url)).json()).toEqual({ id: 7 });
});

test("any other response throws at once, so a missing await loses nothing", () => {
  expect(() => assertOk(new Response("no", { status: 500 }))).toThrow(new HttpError(new Response("", { status: 500 })));
});

test("the error has the status and headers, and shows only the origin", async () => {
  const headers = { "retry-after": "3", "set-cookie": "session=hush" };
  const { url } = await startHttp(() => ({ status: 429, headers, body: "hush" }));
  const error = (await thrownBy(async () => assertOk(await fetch(`${url}/hooks/hush?key=hush`)))) as HttpError;
  await detailsOf(error);
  expect(error.message).toBe(`HTTP 429 from ${url}`);
  expect(error.status).toBe(429);
  expect(error.headers.get("retry-after")).toBe("3");
  expect(inspect(error)).not.toContain("hush");
});

test("the connection of a body that never ends is released", async () => {
  const closed = gate();
  const port = await startTcp((socket) => {
    socket.on("close", () => closed.open()).write("HTTP/1.1 500 Oops\r\nContent-Length: 999\r\n\r\nstart");
  });
  const response = await fetch(loopback(port));
  expect(() => assertOk(response)).toThrow(HttpError);
  await closed.promise;
  expect(response.bodyUsed).toBe(true);
});

async function storedMessage(url: string, secretValues: string[] = []): Promise<string> {
  const error = await thrownBy(async () => assertOk(await fetch(url, { redirect: "manual" })));
  await detailsOf(error);
  return failureFor(error, { secretValues }).error.message;
}

test("the stored error has the provider's reason, without secrets or the address", async () => {
  const { url } = await startHttp(({ path }) => ({
    status: 422,
    body: { error: `No sender at ${path} for plum-orchard`, api_key: "quince-garden" },
  }));
  expect(await storedMessage(`${url}/hooks/hush?key=hush`, ["plum-orchard"])).toBe(
    `HTTP 422 from ${url}: {"error":"No sender at [redacted] for [redacted]","api_key":"[redacted]"}`,
  );
});

test("an error page gives its title", async () => {
  const { url } = await startHttp(() => ({ status: 502, body: "<html><title>Bad gateway</title><style>…</style>" }));
  expect(await storedMessage(url)).toBe(`HTTP 502 from ${url}: Bad gateway`);
});

test("a body that stalls or breaks off gives what came, less a word that may be half of a secret", async () => {
  const start = "HTTP/1.1 500 Oops\r\nContent-Length: 999\r\n\r\nBad key plum-orch";
  const ports = [await startTcp((socket) => socket.write(start)), await startTcp((socket) => socket.end(start))];
  const [stalled, broken] = await Promise.all(ports.map((port) => storedMessage(loopback(port))));
  expect(stalled).toMatch(/: Bad key…$/);
  expect(broken).toMatch(/^HTTP 500/);
  expect(broken).not.toContain("plum");
});

test("only the start of an endless body is read, also when the error is wrapped", async () => {
  const cancelled = gate();
  const chunk = Buffer.from("again ".repeat(500));
  const body = new ReadableStream({ pull: (stream) => stream.enqueue(chunk), cancel: () => cancelled.open() });
  const cause = await thrownBy(() => assertOk(new Response(body, { status: 400 })));
  const error = new PermanentError("Sync failed", { cause });
  await detailsOf(error);
  await cancelled.promise;
  expect(failureFor(error).error.causes[0]?.message).toMatch(/^HTTP 400: again again/);
  expect(detailsOf(new Error("No response"))).toBeUndefined();
});

test("a redirect that was not followed says what to do", async () => {
  const { url } = await startHttp(() => ({ status: 301, headers: { location: "/hush" } }));
  expect(await storedMessage(url)).toBe(`HTTP 301 from ${url}, a redirect that was not followed. Use the new address`);
});

test("a body that is already being read does not get in the way", async () => {
  const response = new Response("details", { status: 400 });
  const text = response.text();
  expect(() => assertOk(response)).toThrow("HTTP 400");
  expect(await text).toBe("details");
});

test("a fetch that was not awaited is refused with the way out", () => {
  const pending = Promise.reject(new Error("fetch failed")) as unknown as Response;
  expect(() => assertOk(pending)).toThrow(
    new UsageError("assertOk needs a fetch response. Write assertOk(await fetch(url))."),
  );
});

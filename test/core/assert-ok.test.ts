import { inspect } from "node:util";
import { expect, test } from "vitest";
import { assertOk, HttpError } from "../../src/core/assert-ok.js";
import { UsageError } from "../../src/core/errors.js";
import { startHttp } from "../support/servers.js";
import { gate } from "../support/wait.js";
import { loopback, startTcp, thrownBy } from "./real-failures.js";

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

import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { inspect } from "node:util";
import { Webhook } from "standardwebhooks";
import { describe, expect, onTestFinished, test } from "vitest";
import { type WebhookOptions, webhook } from "../../src/alerts/channels/webhook.js";
import { resolveAlerts } from "../../src/alerts/options.js";
import { alertDefinition } from "../../src/alerts/settings.js";
import { resolveConfig } from "../../src/app/config.js";
import { UsageError } from "../../src/base/errors.js";
import { closedPort } from "../engine/job/real-failures.js";
import { startHttp } from "../support/servers.js";
import { gate } from "../support/wait.js";
import { sampleAlert } from "./sample-alert.js";

const secretOf = (bytes: number) => `whsec_${Buffer.alloc(bytes, 7).toString("base64")}`;
const secret = secretOf(32);
const url = "http://127.0.0.1:1/hooks/plum-7731";
const alert = sampleAlert({}, { owner: "Søren 語" });

const send = (options: WebhookOptions) =>
  webhook(options).send(alert, { id: "msg_1", signal: new AbortController().signal });

describe("the webhook channel", () => {
  test("posts the alert with a signature that standardwebhooks accepts", async () => {
    const server = await startHttp(() => ({ status: 204 }));
    await send({ url: `${server.url}/in?team=ops`, secret, headers: { Authorization: "Bearer abc" } });
    const [request] = server.requests;
    expect(request).toMatchObject({ method: "POST", path: "/in?team=ops" });
    expect(request?.headers).toMatchObject({ "content-type": "application/json", authorization: "Bearer abc" });
    expect(new Webhook(secret).verify(String(request?.body), request?.headers as Record<string, string>)).toEqual(
      alert,
    );
  });

  test.each([24, 64])("signs with a key of %i bytes", async (bytes) => {
    const { url, requests } = await startHttp();
    await send({ url, secret: secretOf(bytes) });
    const headers = requests[0]?.headers as Record<string, string>;
    expect(new Webhook(secretOf(bytes)).verify(String(requests[0]?.body), headers)).toEqual(alert);
  });

  test("without a secret it sends the id and the time, and no signature", async () => {
    const server = await startHttp();
    await send({ url: new URL(server.url) });
    expect(server.requests[0]?.headers).toMatchObject({
      "webhook-id": "msg_1",
      "webhook-timestamp": expect.stringMatching(/^\d{10}$/),
    });
    expect(server.requests[0]?.headers).not.toHaveProperty("webhook-signature");
  });

  test("sends credentials in the URL as basic authentication", async () => {
    const server = await startHttp();
    await send({ url: server.url.replace("//", "//ada:pw@") });
    expect(server.requests[0]?.headers.authorization).toBe(`Basic ${btoa("ada:pw")}`);
  });

  test("does not follow a redirect", async () => {
    const server = await startHttp(() => ({ status: 307, headers: { location: "/elsewhere" } }));
    await expect(send({ url: server.url })).rejects.toThrow(/HTTP 307. Redirects are not followed/);
    expect(server.requests).toHaveLength(1);
  });

  test("passes on a Retry-After, and nothing of the reply's body", async () => {
    const server = await startHttp(({ path }) => ({ status: 429, headers: { "retry-after": "120" }, body: path }));
    await expect(send({ url: `${server.url}/plum-7731` })).rejects.toMatchObject({
      message: "The receiver answered HTTP 429.",
      retryAfterMs: 120_000,
    });
  });

  test("does not wait for a body that never ends, and closes the connection", async () => {
    const closed = gate();
    const server = createServer((_, reply) => reply.on("close", closed.open).write("x".repeat(100_000)));
    onTestFinished(() => void server.close());
    await once(server.listen(0, "127.0.0.1"), "listening");
    await send({ url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` });
    await closed.promise;
  });

  test("a refused connection is reported without the URL", async () => {
    const port = await closedPort();
    const error = await send({ url: `http://127.0.0.1:${port}/plum-7731` }).catch((thrown) => thrown);
    expect(error.message).toContain("ECONNREFUSED");
    expect(inspect(error)).not.toMatch(/plum-7731|127\.0\.0\.1/);
  });

  test("neither the channel nor the published settings show the URL, the secret or a header", () => {
    const oncall = webhook({ url, secret, headers: { "x-key": "plum-7731" } });
    const alerts = { channels: { oncall }, groupWait: "1s" };
    const definition = alertDefinition(
      resolveConfig({ database: "sqlite::memory:", environment: "production", alerts }, {}),
    );
    const shown = inspect([oncall, definition], { showHidden: true, depth: null }) + JSON.stringify(oncall);
    expect(shown).not.toMatch(/plum-7731|whsec_|127\.0\.0\.1/);
    expect(definition.body).toMatchObject({ channels: ["oncall"], groupWaitMs: 1_000, environment: "production" });
  });

  test.each([
    [{ url: "localhost:1/plum-7731" }, /not an HTTP URL/],
    [{ url: "ftp://127.0.0.1/plum-7731" }, /not an HTTP URL/],
    [{ url: "http://[plum-7731" }, /not an HTTP URL/],
    [url, /webhook\(\{ url \}\)/],
    [{ url, secret: "plum-7731!" }, /base64/],
    ...[1, 23, 65].map((bytes) => [{ url, secret: secretOf(bytes) }, /24 to 64 bytes/]),
    [{ url, secrte: secret }, /Did you mean "secret"/],
    [{ url, headers: { "x-key": "plum-7731\r\nx: y" } }, /"x-key" must be one line/],
    [{ url, headers: { "x-key: plum-7731": "" } }, /name that HTTP does not allow/],
    [{ url, headers: { "Webhook-Id": "1" } }, /set by jobwarden/],
  ])("refuses %j without repeating the value", (options, message) => {
    const make = () => webhook(options as WebhookOptions);
    expect(make).toThrow(UsageError);
    expect(make).toThrow(message);
    expect(make).not.toThrow(/plum-7731/);
  });
});

describe("alert options", () => {
  test("have defaults", () => {
    const defaults = { channels: new Map(), groupWaitMs: 30_000, cooldownMs: 900_000, resolveAfterMs: 600_000 };
    expect(resolveAlerts(undefined)).toMatchObject(defaults);
  });

  test.each([
    [{ groupwait: "1s" }, /Did you mean "groupWait"/],
    [{ cooldown: "5" }, /alerts.cooldown.*ambiguous/],
    [{ channels: [webhook({ url })] }, /alerts.channels must be an object/],
    [{ channels: webhook({ url }) }, /without a name/],
    [{ channels: { oncall: url } }, /^alerts.channels.oncall is not a channel. Make one with webhook\(\{ url \}\).$/],
    [{ channels: { "standard-error": webhook({ url }) } }, /built-in channel/],
  ])("%j is refused with the cause", (options, message) => {
    expect(() => resolveAlerts(options)).toThrow(message);
  });
});

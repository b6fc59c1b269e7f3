import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { inspect } from "node:util";
import { describe, expect, onTestFinished, test } from "vitest";
import { channel } from "../../../src/alerts/channels/channel.js";
import { discord, readDiscordUrl } from "../../../src/alerts/channels/discord.js";
import { pagerDuty } from "../../../src/alerts/channels/pager-duty.js";
import { readSlackUrl, slack } from "../../../src/alerts/channels/slack.js";
import { webhook } from "../../../src/alerts/channels/webhook.js";
import { UsageError } from "../../../src/base/errors.js";
import { startHttp } from "../../support/servers.js";
import { alertOf, failure, send } from "./alerts.js";
import { routingKey, SECRET, startDiscord, startPagerDuty, startSlack } from "./services.js";

const makers = { slack, discord, webhook, pagerDuty: (options) => pagerDuty({ routingKey, ...options }) };
const url = `http://127.0.0.1:1/${SECRET}`;

describe("a reply", () => {
  test.each([
    ["slack", { status: 429, headers: { "retry-after": "3" } }, 3_000, false, /HTTP 429/],
    ["slack", { status: 500 }, null, false, /^Slack answered HTTP 500\.$/],
    ["slack", { status: 410, body: "channel_is_archived" }, null, true, /is archived/],
    ["slack", { status: 404, body: "no_service" }, null, true, /Make a new incoming webhook/],
    ["slack", { status: 400 }, null, true, /^Slack answered HTTP 400\.$/],
    ["slack", { status: 302, headers: { location: "/" } }, null, true, /whole incoming webhook/],
    ["slack", { status: 407 }, null, false, /^The proxy answered HTTP 407/],
    ["discord", { status: 429, body: { retry_after: 1.25 } }, 1_250, false, /HTTP 429/],
    ["discord", { status: 429, headers: { "retry-after": "2" } }, 2_000, false, /HTTP 429/],
    ["discord", { status: 404 }, null, true, /deleted/],
    ["discord", { status: 502 }, null, false, /HTTP 502/],
    ["pagerDuty", { status: 400 }, null, true, /routingKey/],
    ["pagerDuty", { status: 429 }, 30_000, false, /HTTP 429/],
    ["pagerDuty", { status: 503 }, null, false, /HTTP 503/],
    ["webhook", { status: 404 }, null, false, /HTTP 404/],
    ["webhook", { status: 410 }, null, true, /HTTP 410/],
  ])("to %s of %j asks for a wait of %s, and is permanent: %s", async (kind, reply, waitMs, permanent, message) => {
    const server = await startHttp(({ path, body }) => ({ body: path + body, ...reply }));
    const error = await failure(makers[kind]({ url: `${server.url}/${SECRET}` }));
    expect([error.retryAfterMs, error.permanent]).toEqual([waitMs, permanent]);
    expect(error.message).toMatch(message);
    expect(inspect(error)).not.toMatch(/plum7731|127\.0\.0\.1/);
  });

  test.each([
    ["never ends", (reply) => reply.write("x".repeat(100_000))],
    ["stalls", (reply) => reply.write("x")],
    ["breaks off", (reply) => reply.write("x", () => reply.destroy())],
  ])("whose body %s still counts by its status", async (_, write) => {
    const server = createServer((request, reply) => request.resume().on("end", () => write(reply.writeHead(404))));
    onTestFinished(() => void server.close());
    await once(server.listen(0, "127.0.0.1"), "listening");
    const error = await failure(slack({ url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` }));
    expect(error.message).toBe("Slack answered HTTP 404.");
  });
});

describe.each(Object.keys(makers))("%s", (kind) => {
  test("sends refs unless it has refs: false", async () => {
    const server = await startHttp();
    const alert = alertOf();
    await send(makers[kind]({ url: server.url, refs: false }), alert);
    await send(makers[kind]({ url: server.url }), alert);
    expect(server.requests.map(({ body }) => body.includes("acme"))).toEqual([false, true]);
  });

  test("shows no secret when it is printed", () => {
    expect(inspect(makers[kind]({ url }), { showHidden: true, depth: null })).not.toContain(SECRET);
  });
});

test.each([
  [() => slack(url), /slack\(\{ url \}\)/],
  [() => slack({ url, refs: "no" }), /refs must be true or false/],
  [() => slack({ url: `http://127.0.0.1:1/triggers/T01/2/${SECRET}` }), /starts a Slack workflow/],
  [() => slack({ url: `http://127.0.0.1:1/workflows/T01/A02/3/${SECRET}` }), /starts a Slack workflow/],
  [() => readSlackUrl(`https://slack.com/api/chat.postMessage?token=${SECRET}`, "url"), /not an incoming webhook/],
  [() => readDiscordUrl(`https://discord.com/channels/1/${SECRET}`, "url"), /not a webhook's URL/],
  [() => discord({ url: SECRET }), /discord: url is not an HTTP URL/],
  [() => discord({ url: `http://127.0.0.1:1/api/webhooks/1/${SECRET}/slack` }), /Remove that ending/],
  [() => pagerDuty({ url, routingKey: SECRET }), /32 letters and digits/],
  [() => pagerDuty({ url, routingkey: routingKey }), /Did you mean "routingKey"/],
  [() => channel(undefined), /must be a function/],
])("a wrong setting is refused at start with its cause (%#)", (make, message) => {
  expect(make).toThrow(UsageError);
  expect(make).toThrow(message);
  expect(make).not.toThrow(SECRET);
});

test("the URLs that Slack and Discord hand out are accepted", () => {
  const incoming = "https://hooks.slack.com/services/T0/B0/x";
  expect(readSlackUrl(incoming, "url").href).toBe(incoming);
  expect(readDiscordUrl("https://discord.com/api/webhooks/1/x", "url").pathname).toBe("/api/v10/webhooks/1/x");
});

test.each(["/api", "/api/v6", "/api/v10"])("a Discord URL under %s gets its waits in seconds", async (base) => {
  const server = await startHttp(({ path }) => ({
    status: 429,
    headers: { "retry-after": path.startsWith("/api/v10/") ? "2" : "1846" },
  }));
  const error = await failure(discord({ url: `${server.url}${base}/webhooks/1/${SECRET}?thread_id=5` }));
  expect(error.retryAfterMs).toBe(2_000);
  expect(server.requests[0].path).toBe(`/api/v10/webhooks/1/${SECRET}?thread_id=5&wait=true`);
});

test("a runbook's address in the first action stays usable in Slack and Discord", async () => {
  const alert = alertOf("incident.opened", { firstAction: "See https://wiki.example.test/mail_keys?a=1&b=2." });
  const [team, guild] = [await startSlack(), await startDiscord()];
  await send(slack({ url: team.url }), alert);
  await send(discord({ url: guild.url }), alert);
  expect(JSON.stringify(team.messages)).toContain("See <https://wiki.example.test/mail_keys?a=1&amp;b=2>.");
  expect(JSON.stringify(guild.messages)).toContain("See https://wiki.example.test/mail_keys?a=1&b=2.");
});

describe("PagerDuty", () => {
  async function start() {
    const service = await startPagerDuty();
    const pager = pagerDuty({ routingKey, url: service.url });
    return { ...service, page: (type, data = {}) => send(pager, alertOf(type, data)) };
  }

  test("has one page for an incident, from its trigger to its resolve", async () => {
    const { page, states } = await start();
    for (const type of ["opened", "worsened", "reminder", "escalated"]) await page(`incident.${type}`);
    expect(states()).toEqual(["trigger"]);
    await page("incident.acknowledged");
    expect(states()).toEqual(["acknowledge"]);
    await page("incident.resolved");
    expect(states()).toEqual(["resolve"]);
  });

  test("keeps incidents of two environments apart, though their ids are equal", async () => {
    const { page, states } = await start();
    await page("incident.opened");
    await page("incident.resolved", { environment: "staging" });
    expect(states()).toEqual(["trigger"]);
  });

  test("gets a drill at the lowest severity, and named as one", async () => {
    const { page, messages } = await start();
    await page("incident.opened", { drill: true });
    expect(messages[0].payload).toMatchObject({ severity: "info", class: "drill" });
    expect(messages[0].payload.summary).toMatch(/^DRILL, nothing is broken/);
  });

  test("learns from a digest what has ended, and is paged only if something is open", async () => {
    const { page, states } = await start();
    const listed = (id, state) => ({ id, state, rule: "dead-letters", subject: "send-mail", summary: "Hm." });
    await page("incident.opened", { id: "1" });
    await page("digest", { incidents: [listed("1", "resolved"), listed("7", "resolved")] });
    expect(states()).toEqual(["resolve"]);
    await page("digest", { incidents: [listed("7", "open"), listed("8", "open")] });
    expect(states()).toEqual(["resolve", "trigger"]);
    await page("incident.resolved");
    expect(states()).toEqual(["resolve", "resolve"]);
  });
});

describe("a function as a channel", () => {
  test("gets the alert and its text, without refs if it asks", async () => {
    const calls = [];
    await send(
      channel((...given) => calls.push(given), { refs: false }),
      alertOf(),
      { id: "msg_a" },
    );
    expect(calls[0]).toMatchObject([
      { data: { id: "7", refs: [] } },
      { id: "msg_a", title: expect.stringMatching(/^ALERT/) },
    ]);
    expect(calls[0][1].text).toContain("First action: Rotate");
    expect(calls[0][1].text).not.toContain("acme");
  });

  test("fails when it throws, or returns the response to a failed fetch", async () => {
    expect(await failure(channel(() => JSON.parse("")))).toBeInstanceOf(SyntaxError);
    const server = await startHttp(() => ({ status: 503, headers: { "retry-after": "9" } }));
    expect(await failure(channel(() => fetch(server.url)))).toMatchObject({ retryAfterMs: 9_000 });
  });
});

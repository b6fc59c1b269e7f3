import fc from "fast-check";
import { expect, test } from "vitest";
import { discord } from "../../../src/alerts/channels/discord.js";
import { email } from "../../../src/alerts/channels/email.js";
import { pagerDuty } from "../../../src/alerts/channels/pager-duty.js";
import { slack } from "../../../src/alerts/channels/slack.js";
import { addresses, alertOf, link, send } from "./alerts.js";
import { routingKey, startDiscord, startPagerDuty, startSlack, startSmtp } from "./services.js";

const pieces = [
  ...["<!channel>", "<@U123>", "@everyone", "@here", "<@&1>", "<https://evil.test|Open>", "[Open](https://evil.test)"],
  ...['<a href="https://evil.test">', "\r\nBcc: eve@evil.test\r\n\r\n", "\r\n.\r\n", "=?utf-8?q?=0D=0A?=", "# "],
  ...[
    "&",
    "&amp;",
    "<",
    ">",
    "\\",
    "`",
    "*",
    "_",
    "|",
    " ",
    "\0",
    "\u001b[2J",
    "\u202e",
    "\ud83d",
    "👩‍👩‍👧",
    "語",
    "a",
  ],
];
const text = fc
  .tuple(fc.array(fc.constantFrom(...pieces), { minLength: 1, maxLength: 8 }), fc.constantFrom(1, 1, 30, 1_500))
  .map(([parts, times]) => parts.join("").repeat(times));

const ACTION_END = "then run jobwarden status";
const textFields = "subject environment summary feature topError lastError step lastCompletedStep owner systemAction";
const hostileAlert = fc
  .tuple(
    fc.constantFrom("incident.opened", "incident.escalated", "incident.reminder", "digest"),
    fc.record({
      ...Object.fromEntries([...textFields.split(" "), "recentChange"].map((name) => [name, text])),
      // As long as an alert lets it be, and no denser in entities than a Slack section can hold.
      firstAction: text.map((start) => `${start.slice(0, 450)} ${"x".repeat(500)} ${ACTION_END}`),
      refs: fc.array(fc.dictionary(text, text, { maxKeys: 2 }), { maxLength: 3 }),
      incidents: fc
        .tuple(text, fc.constantFrom(1, 50))
        .map(([summary, length]) =>
          Array.from({ length }, (_, id) => ({ id: `${id}`, rule: "stuck", subject: "a", summary, state: "open" })),
        ),
    }),
  )
  .map(([type, data]) => alertOf(type, data));

const forAll = (check, numRuns = 60) =>
  fc.assert(fc.asyncProperty(hostileAlert, check), { numRuns, endOnFailure: true });

async function deliver(service, channel, alert) {
  await send(channel, alert).finally(() => expect(service.refused).toEqual([]));
  return service.messages.pop();
}

test("Slack takes any text, and none of it pings or forges a link", async () => {
  const service = await startSlack();
  await forAll(async (alert) => {
    const { text, blocks } = await deliver(service, slack({ url: service.url }), alert);
    const texts = [text, ...blocks.map((block) => block.text.text)];
    expect(texts.slice(-2)).toEqual([
      expect.stringContaining(ACTION_END),
      `*Details:* <${link.replace("&", "&amp;")}>`,
    ]);
    expect(blocks.slice(1).every((block) => block.text.verbatim)).toBe(true);
    for (const shown of texts) {
      const withoutBareLinks = shown.replace(/<https:\/\/[^|<>\s]+>/g, "");
      expect(withoutBareLinks).not.toMatch(/[<>]|&(?!amp;|lt;|gt;)|@(?:everyone|here)\b/);
    }
  });
});

test("Discord takes any text, and none of it pings or forges a link", async () => {
  const service = await startDiscord();
  await forAll(async (alert) => {
    const { content, embeds, allowed_mentions } = await deliver(service, discord({ url: service.url }), alert);
    expect(allowed_mentions).toEqual({ parse: [] });
    const [action, details] = embeds[1].description.split("\n");
    expect([action, details]).toEqual([expect.stringContaining(ACTION_END), `**Details:** <${link}>`]);
    for (const shown of [content, embeds[0].description, action, ...embeds[0].fields.map(({ value }) => value)]) {
      expect(shown.replace(/\\./g, "")).not.toMatch(/[[\]<>@`\\\n]/);
    }
  });
});

test("PagerDuty takes any text", async () => {
  const service = await startPagerDuty();
  await forAll(async (alert) => {
    const { payload, links } = await deliver(service, pagerDuty({ routingKey, url: service.url }), alert);
    expect(Object.values(payload.custom_details).slice(-2)).toEqual([expect.stringContaining(ACTION_END), link]);
    expect(links).toEqual([{ href: link, text: "Details" }]);
  });
});

test("no text adds a header, a recipient or a tag to a mail", async () => {
  const { url, mails } = await startSmtp();
  const channel = email({ url, ...addresses });
  await send(channel);
  const usual = Object.keys(mails[0].headers);
  await forAll(async (alert) => {
    await send(channel, alert);
    const { headers, recipients, subject, text, html, raw } = mails.pop();
    expect(usual).toEqual(expect.arrayContaining(Object.keys(headers)));
    expect(recipients).toEqual([addresses.to]);
    expect(subject).not.toMatch(/\p{Cc}|=\?/u);
    expect(raw.split("\r\n").every((line) => line.length <= 998)).toBe(true);
    expect(text).toContain(`${ACTION_END}\nDetails: ${link}`);
    expect(html.match(/<a [^>]*>/g)).toEqual([`<a href="${link.replace("&", "&amp;")}">`]);
  }, 20);
});

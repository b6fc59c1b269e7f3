import { UsageError } from "../../base/errors.js";
import { type Readers, readSecretUrl } from "../../base/options.js";
import type { Channel } from "../options.js";
import { type ChannelOptions, channelReaders, makeChannel, readChannelOptions } from "./channel.js";
import { colours, evenShare, FIRST_ACTION, LINK, type Outline, outlineOf, shorten } from "./outline.js";
import { isClientError, postJson, type Receiver } from "./post.js";
import { unlessUnset } from "./unset.js";

/** The options of the `discord` channel. */
export interface DiscordOptions extends ChannelOptions {
  /** A webhook's URL, treated as a secret. Undefined stops a worker from starting. */
  url: string | URL | undefined;
}

const MAX_TITLE_CHARS = 256;
const MAX_SUMMARY_CHARS = 1_200;
const MAX_VALUE_CHARS = 1_024;
/** A first action has up to 1,000 characters, and escaping at most doubles them. */
const MAX_ACTION_CHARS = 2_000;
const MAX_EMBEDS_CHARS = 6_000;

const DISCORD_HOST = /(?:^|\.)discord(?:app)?\.com$/;
const WEBHOOK_PATH = /^\/api(?:\/v\d+)?\/(webhooks\/\d+\/[^/]+)\/?$/;

/** A bare URL stays as it is: it shows where it leads, and a backslash would become part of it. */
const URL_OR_MARKUP = /(\bhttps?:\/\/[\w./?=&%#~:+-]+)|[\\*_~`|[\]<>@]|^[#+-]|\.(?<=^\d+\.)/g;

const receiver: Receiver = {
  name: "Discord",
  refuses: isClientError,
  readReply(status, body) {
    const gone = "The webhook was deleted or its URL is wrong. Make a new one and give the channel its URL.";
    const seconds = /"retry_after"\s*:\s*(\d+(?:\.\d+)?)/.exec(body)?.[1];
    return { advice: status === 401 || status === 404 ? gone : undefined, waitSeconds: seconds ? +seconds : undefined };
  },
};

const readers = { url: readDiscordUrl, ...channelReaders } satisfies Readers<DiscordOptions>;

/** A channel that posts to a Discord webhook. */
export function discord(options: DiscordOptions): Channel {
  return unlessUnset(() => makeDiscord(options));
}

function makeDiscord(options: DiscordOptions): Channel {
  const { url, refs } = readChannelOptions(options, "discord", readers);
  // Otherwise Discord answers 204 before it has stored the message, and may then lose it.
  url.searchParams.set("wait", "true");
  return makeChannel(refs, (alert, { signal }) =>
    postJson(url, {}, JSON.stringify(layOut(outlineOf(alert))), signal, receiver),
  );
}

export function readDiscordUrl(value: unknown, what: string): URL {
  const url = readSecretUrl(value, what);
  const otherFormat = /\/(slack|github)\/?$/.exec(url.pathname)?.[1];
  if (otherFormat && url.pathname.includes("/webhooks/")) {
    throw new UsageError(`${what} ends in "/${otherFormat}", which takes another format. Remove that ending.`);
  }
  const webhook = WEBHOOK_PATH.exec(url.pathname)?.[1];
  // With no version in the path Discord uses version 6, which counts waits in milliseconds and not in seconds.
  if (webhook) url.pathname = `/api/v10/${webhook}`;
  else if (DISCORD_HOST.test(url.hostname)) {
    throw new UsageError(
      `${what} is not a webhook's URL. Copy one from the Discord channel's settings, under Integrations.`,
    );
  }
  return url;
}

function layOut(outline: Outline) {
  const { fields, firstAction, link } = outline;
  const color = Number.parseInt(colours[outline.tone].slice(1), 16);
  const description = shorten(outline.summary, MAX_SUMMARY_CHARS, escapeText);
  // An embed of its own, because a field would be too small for a long action.
  const closing = [
    firstAction && `**${FIRST_ACTION}:** ${shorten(firstAction, MAX_ACTION_CHARS, escapeText)}`,
    link && `**${LINK}:** <${link}>`,
  ]
    .filter(Boolean)
    .join("\n");
  const taken = [description, closing, ...fields.map(({ label }) => label)].join("").length;
  const lengths = fields.map(({ text }) => escapeText(text).length);
  const share = Math.min(evenShare(lengths, MAX_EMBEDS_CHARS - taken), MAX_VALUE_CHARS);
  return {
    // What a notification shows.
    content: `**${shorten(outline.title, MAX_TITLE_CHARS, escapeText)}**`,
    allowed_mentions: { parse: [] },
    embeds: [
      {
        color,
        description,
        fields: fields.map(({ label, text }) => ({
          name: label,
          value: shorten(text, share, escapeText),
          inline: text.length <= 30,
        })),
      },
      ...(closing ? [{ color, description: closing }] : []),
    ],
  };
}

function escapeText(text: string): string {
  return text.replace(URL_OR_MARKUP, (markup, url: string | undefined) => url ?? `\\${markup}`);
}

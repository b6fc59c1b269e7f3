import { UsageError } from "../../base/errors.js";
import { type Readers, readSecretUrl } from "../../base/options.js";
import type { Channel } from "../options.js";
import { type ChannelOptions, channelReaders, makeChannel, readChannelOptions } from "./channel.js";
import {
  escapeEntities,
  evenShare,
  FIRST_ACTION,
  type Field,
  LINK,
  type Outline,
  outlineOf,
  shorten,
} from "./outline.js";
import { isClientError, postJson, type Receiver } from "./post.js";
import { unlessUnset } from "./unset.js";

/** The options of the `slack` channel. */
export interface SlackOptions extends ChannelOptions {
  /** An incoming webhook's URL, treated as a secret. Undefined stops a worker from starting. */
  url: string | URL | undefined;
}

const MAX_HEADER_CHARS = 150;
const MAX_SUMMARY_CHARS = 1_500;
/** A section holds 3,000 with its label. */
const MAX_VALUE_CHARS = 2_950;
/** Slack names no limit for a whole message, but has refused ones of about 13,000 characters. */
const ROOM_FOR_FIELDS = 4_000;

const SLACK_HOST = /(?:^|\.)slack(?:-gov)?\.com$/;
/** With the id of a workspace or an organisation, so that it is known behind a gateway too. */
const WORKFLOW_PATH = /^\/(?:triggers|workflows)\/[TE][A-Z\d]+\//;

const renew = "Make a new incoming webhook and give the channel its URL.";
const adviceByToken = new Map([
  ["channel_is_archived", `The Slack channel is archived. ${renew}`],
  ["channel_not_found", `The Slack channel is gone. ${renew}`],
  ["action_prohibited", "An admin of the workspace has forbidden this webhook to post."],
  ["posting_to_general_channel_denied", "The webhook's maker may not post in the general channel. Choose another."],
  ...["no_service", "no_active_hooks", "invalid_token", "no_team", "team_disabled"].map(
    (token) => [token, `The webhook is disabled or its URL is wrong. ${renew}`] as const,
  ),
  ...["invalid_payload", "invalid_blocks", "no_text"].map(
    (token) =>
      [token, "Slack did not accept the message's form. Check that the URL is an incoming webhook's."] as const,
  ),
]);

const receiver: Receiver = {
  name: "Slack",
  refuses: (status) => isClientError(status) || (status >= 300 && status < 400),
  readReply(status, body) {
    if (status < 400) return { advice: "Check that the URL is a whole incoming webhook's." };
    const token = body.trim();
    const advice = adviceByToken.get(token);
    return { advice: advice && `${advice} (${token})` };
  },
};

const readers = { url: readSlackUrl, ...channelReaders } satisfies Readers<SlackOptions>;

/** A channel that posts to a Slack incoming webhook. */
export function slack(options: SlackOptions): Channel {
  return unlessUnset(() => makeSlack(options));
}

function makeSlack(options: SlackOptions): Channel {
  const { url, refs } = readChannelOptions(options, "slack", readers);
  return makeChannel(refs, (alert, { signal }) =>
    postJson(url, {}, JSON.stringify(layOut(outlineOf(alert))), signal, receiver),
  );
}

/** Slack's other addresses can answer 200 to a message that nobody gets to see. */
export function readSlackUrl(value: unknown, what: string): URL {
  const url = readSecretUrl(value, what);
  const advice = 'Add an incoming webhook to a Slack app and give its URL, whose path starts with "/services/".';
  if (WORKFLOW_PATH.test(url.pathname)) {
    throw new UsageError(`${what} starts a Slack workflow, which takes its own variables and not a message. ${advice}`);
  }
  if (SLACK_HOST.test(url.hostname) && !url.pathname.startsWith("/services/")) {
    throw new UsageError(`${what} is not an incoming webhook's URL. ${advice}`);
  }
  return url;
}

function layOut({ status, place, title, summary, fields, firstAction, link }: Outline) {
  const lengths = fields.map((field) => escapeFor(field)(field.text).length);
  const share = Math.min(evenShare(lengths, ROOM_FOR_FIELDS), MAX_VALUE_CHARS);
  const lines = fields.map((field) => `*${field.label}:* ${shorten(field.text, share, escapeFor(field))}`);
  const sections = [
    shorten(summary, MAX_SUMMARY_CHARS, escapeText),
    ...joinLines(lines),
    firstAction && `*${FIRST_ACTION}:* ${shorten(firstAction, MAX_VALUE_CHARS, escapeAction)}`,
    link && `*${LINK}:* <${link.replaceAll("&", "&amp;")}>`,
  ];
  return {
    // What a notification shows.
    text: shorten(`${status} (${place}) ${summary}`, MAX_SUMMARY_CHARS, escapeText),
    mrkdwn: false,
    unfurl_links: false,
    unfurl_media: false,
    blocks: [
      {
        type: "header",
        text: { type: "plain_text", text: shorten(title, MAX_HEADER_CHARS, escapeText), emoji: false },
      },
      // Without `verbatim`, Slack makes mentions and links out of bare names and URLs.
      ...sections.flatMap((text) => (text ? { type: "section", text: { type: "mrkdwn", text, verbatim: true } } : [])),
    ],
  };
}

/** As few sections as hold the lines, since each adds a gap. */
function joinLines(lines: readonly string[]): string[] {
  const sections: string[] = [];
  for (const line of lines) {
    const last = sections.at(-1);
    if (last !== undefined && last.length + line.length < MAX_VALUE_CHARS) sections.splice(-1, 1, `${last}\n${line}`);
    else sections.push(line);
  }
  return sections;
}

function escapeText(text: string): string {
  // Services that copy Slack's webhooks ping on the bare word, so a zero-width space breaks it.
  return escapeEntities(text).replace(/@(?=(?:channel|here|everyone|all)\b)/gi, "@\u200b");
}

/** Slack has no escape for `*` and `_`, but leaves them alone in code. */
function escapeFor({ quoted }: Field) {
  return quoted ? (text: string) => `\`${escapeText(text).replaceAll("`", "'")}\`` : escapeText;
}

/** A runbook's address can be clicked. It is its own label, so it hides nothing. */
function escapeAction(text: string): string {
  return escapeText(text).replace(/\bhttps?:\/\/(?:[\w./?=%#~:+-]|&amp;)*[\w/=]/g, "<$&>");
}

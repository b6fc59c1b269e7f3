import { createHmac } from "node:crypto";
import { UsageError } from "../../base/errors.js";
import { CHECK_VARIABLE, orNull, type Readers, readRecord, readSecretUrl, requireSet } from "../../base/options.js";
import type { Channel } from "../options.js";
import { type ChannelOptions, channelReaders, makeChannel, readChannelOptions } from "./channel.js";
import { postJson } from "./post.js";
import { unlessUnset } from "./unset.js";

/** The options of the `webhook` channel. */
export interface WebhookOptions extends ChannelOptions {
  /** Treated as a secret. Undefined stops a worker from starting, so a variable can be passed as it is. */
  url: string | URL | undefined;
  /** Signs each request as Standard Webhooks describes: `whsec_` and a key of 24 to 64 bytes in base64. */
  secret?: string | undefined;
  /** Sent with each request, such as `authorization`. */
  headers?: Record<string, string>;
}

const SECRET = /^(?:whsec_)?([A-Za-z0-9+/]{2,}={0,2})$/;
const MIN_KEY_BYTES = 24;
const MAX_KEY_BYTES = 64;
const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;
const HEADER_VALUE = /^[\t\x20-\x7e\x80-\xff]*$/;
const OWN_HEADERS = /^(?:webhook-(?:id|timestamp|signature)|content-length|transfer-encoding)$/i;

const readers = {
  url: readSecretUrl,
  secret: orNull(readKey),
  headers: (value, what) => Object.fromEntries(Object.entries(readRecord(value, what)).map(readHeader)),
  ...channelReaders,
} satisfies Readers<WebhookOptions>;

/** A channel that posts each alert as JSON, with the headers of Standard Webhooks. */
export function webhook(options: WebhookOptions): Channel {
  return unlessUnset(() => makeWebhook(options));
}

function makeWebhook(options: WebhookOptions): Channel {
  const { url, secret: key, headers: ownHeaders, refs } = readChannelOptions(options, "webhook", readers);
  return makeChannel(refs, (alert, { id, signal }) => {
    const body = JSON.stringify(alert);
    const timestamp = String(Math.floor(Date.now() / 1000));
    const headers: Record<string, string> = { ...ownHeaders, "webhook-id": id, "webhook-timestamp": timestamp };
    if (key) {
      const signature = createHmac("sha256", key).update(`${id}.${timestamp}.${body}`).digest("base64");
      headers["webhook-signature"] = `v1,${signature}`;
    }
    return postJson(url, headers, body, signal);
  });
}

function readKey(secret: unknown, what: string): Buffer {
  requireSet(secret, what);
  const encoded = typeof secret === "string" ? SECRET.exec(secret.trim())?.[1] : undefined;
  const key = Buffer.from(encoded ?? "", "base64");
  if (key.length >= MIN_KEY_BYTES && key.length <= MAX_KEY_BYTES) return key;
  throw new UsageError(
    `webhook: secret must be "whsec_" and a key of ${MIN_KEY_BYTES} to ${MAX_KEY_BYTES} bytes in base64. ` +
      '"openssl rand -base64 32" makes a key.',
  );
}

function readHeader([name, value]: [string, unknown]): [string, string] {
  if (!HEADER_NAME.test(name)) {
    throw new UsageError('webhook: headers has a name that HTTP does not allow. Write them like { "x-team": "ops" }.');
  }
  if (OWN_HEADERS.test(name)) throw new UsageError(`webhook: the header "${name}" is set by jobwarden. Remove it.`);
  if (value === undefined) requireSet(value, `webhook: the header "${name}"`);
  if (typeof value !== "string" || !HEADER_VALUE.test(value)) {
    throw new UsageError(`webhook: the header "${name}" must be one line of plain text. ${CHECK_VARIABLE}`);
  }
  return [name.toLowerCase(), value];
}

import { createHash } from "node:crypto";
import { UsageError } from "../../base/errors.js";
import { checkFunction, orElse, type Readers, readAll, readFlag } from "../../base/options.js";
import type { Alert } from "../message.js";
import type { Channel } from "../options.js";
import { outlineOf, plainText } from "./outline.js";
import { failureOf } from "./post.js";

export interface ChannelOptions {
  /** False keeps the jobs' refs, which say who is affected, out of this channel. Default true. */
  refs?: boolean;
}

/** What a channel's function gets beside the alert. The texts are plain: escape them for wherever they go. */
export interface ChannelMessage {
  /** The same on every send of this message. */
  id: string;
  /** Aborted when the send has taken too long, or the process stops. */
  signal: AbortSignal;
  /** One line. */
  title: string;
  /** The whole alert, from its title on. */
  text: string;
}

/** The options that every channel has. */
export const channelReaders = { refs: orElse(true, readFlag) } satisfies Readers<ChannelOptions>;

/** The table's first option is the one that people pass in place of the object. */
export function readChannelOptions<Table extends typeof channelReaders>(
  options: unknown,
  kind: string,
  readers: Table,
) {
  if (typeof options === "string" || options instanceof URL) {
    throw new UsageError(`${kind} takes an object. Write ${kind}({ ${Object.keys(readers)[0]} }).`);
  }
  return readAll(options, kind, readers);
}

/** URLs and keys stay in the closure of `send`, so that printing or serialising a config shows none of them. */
export function makeChannel(withRefs: boolean, send: Channel["send"]): Channel {
  return {
    send: async (alert, delivery) => send(withRefs ? alert : { ...alert, data: { ...alert.data, refs: [] } }, delivery),
  };
}

/** The same in all alerts of an incident. Its id alone would also match incidents of another database. */
export function incidentKey(environment: string, { id, rule, subject }: Record<"id" | "rule" | "subject", string>) {
  const hash = createHash("sha256").update(JSON.stringify([environment, id, rule, subject]));
  return `jobwarden-${hash.digest("hex").slice(0, 32)}`;
}

/** Makes a channel of a function. When it throws or rejects, it is called again later. */
export function channel(send: (alert: Alert, message: ChannelMessage) => unknown, options?: ChannelOptions): Channel {
  checkFunction(send, "channel: the first argument");
  const { refs } = readAll(options, "channel", channelReaders);
  return makeChannel(refs, async (alert, { id, signal }) => {
    const outline = outlineOf(alert);
    const result = await send(alert, { id, signal, title: outline.title, text: plainText(outline) });
    // fetch resolves on an HTTP error too, so `channel(() => fetch(…))` would lose alerts in silence.
    if (result instanceof Response && !result.ok) {
      throw failureOf(result.status, (name) => result.headers.get(name) ?? undefined);
    }
  });
}

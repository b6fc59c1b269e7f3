import { checkFunction, readOptions } from "../../base/options.js";
import type { Alert } from "../message.js";
import type { Channel } from "../options.js";
import { type ChannelOptions, makeChannel } from "./channel.js";
import { outlineOf, plainText } from "./outline.js";
import { failureOf } from "./post.js";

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

/** Makes a channel of a function. When it throws or rejects, it is called again later. */
export function channel(send: (alert: Alert, message: ChannelMessage) => unknown, options?: ChannelOptions): Channel {
  checkFunction(send, "channel: the first argument");
  const given = readOptions(options, "channel", ["refs"]);
  return makeChannel("channel", given.refs, async (alert, { id, signal }) => {
    const outline = outlineOf(alert);
    const result = await send(alert, { id, signal, title: outline.title, text: plainText(outline) });
    // fetch resolves on an HTTP error too, so `channel(() => fetch(…))` would lose alerts in silence.
    if (result instanceof Response && !result.ok) {
      throw failureOf(result.status, (name) => result.headers.get(name) ?? undefined);
    }
  });
}

import type { Alert } from "../alerts/message.js";
import type { Channel } from "../alerts/options.js";

/** An alert that would have been sent. */
export interface CapturedAlert extends Alert {
  /** The names of the channels that it was for. */
  channels: string[];
}

/** Channels of these names that keep their alerts in `captured`. One that goes to several channels is kept once. */
export function capturingChannels(names: Iterable<string>, captured: CapturedAlert[]): Map<string, Channel> {
  const byText = new Map<string, CapturedAlert>();
  const channelOf = (name: string): Channel => ({
    async send(alert) {
      const text = JSON.stringify(alert);
      const known = byText.get(text);
      if (known && !known.channels.includes(name)) return void known.channels.push(name);
      const first = { ...alert, channels: [name] };
      byText.set(text, first);
      captured.push(first);
    },
  });
  return new Map([...names].map((name) => [name, channelOf(name)]));
}

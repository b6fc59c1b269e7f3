import type { Alert } from "../message.js";
import type { Channel } from "../options.js";
import { allFields, oneLine, outlineOf } from "./outline.js";

const channel: Channel = { send: (alert) => printAlert(alert, null) };

/** Writes alerts to the process's standard error. With it, a production config says that it wants no other channel. */
export function standardError(): Channel {
  return channel;
}

export function printAlert(alert: Alert, note: string | null): Promise<void> {
  return new Promise((resolve, reject) => {
    process.stderr.write(alertText(alert, note), (error) => {
      if (!error) return resolve();
      // The stream also emits this error, and with no listener a closed pipe would end the process.
      if (process.stderr.listenerCount("error") === 0) process.stderr.once("error", reject);
      reject(error);
    });
  });
}

export function alertText(alert: Alert, note: string | null): string {
  const outline = outlineOf(alert);
  const fields = [...allFields(outline), ...(note ? [{ label: "Note", text: oneLine(note) }] : [])];
  const lines = [
    `jobwarden ${outline.status} (${outline.place}) ${outline.summary}`,
    ...fields.map(({ label, text }) => `  ${`${label}:`.padEnd(15)} ${text}`),
  ];
  return `${lines.join("\n")}\n`;
}

import type { Alert, AlertType } from "../../core/alert-message.js";
import type { Channel } from "../../core/alert-settings.js";
import { share } from "../../core/phrases.js";

const headings: Record<AlertType, string> = {
  "incident.opened": "ALERT",
  "incident.worsened": "WORSENED",
  "incident.resolved": "RESOLVED",
};

/** Line breaks, terminal escapes and the marks that reverse the direction of text. */
const CONTROLS = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]+/gu;

export const standardError: Channel = { send: (alert) => printAlert(alert, null) };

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

export function alertText({ type, data }: Alert, note: string | null): string {
  const affected = data.refs.map((refs) => Object.entries(refs).map(([name, value]) => `${name}=${value}`));
  const ofAttempt = data.startedAt !== undefined;
  const { done, total = null } = data.progress ?? {};
  const facts: [string, string | null][] = [
    ["Feature", data.feature],
    [ofAttempt ? "Trouble" : "Top error", data.topError],
    ["Last error", data.lastError === data.topError ? null : data.lastError],
    [ofAttempt ? "Step" : "Failed step", data.step],
    ["Progress", typeof done === "number" ? share(done, total) : null],
    ["Started", data.startedAt ?? null],
    ["Last heartbeat", data.lastHeartbeatAt ?? null],
    ["Last good step", data.lastCompletedStep],
    ["Affected", affected.map((pairs) => pairs.join(" ")).join(", ")],
    ["Jobs", data.jobIds.join(", ")],
    ["Done so far", data.systemAction],
    ["Owner", data.owner],
    ["First action", data.firstAction],
  ];
  const shown: typeof facts = [...(type === "incident.resolved" ? [] : facts), ["Note", note]];
  const lines = [
    `jobwarden ${headings[type] ?? type} (${data.environment}, incident ${data.id}) ${data.summary}`,
    ...shown.flatMap(([label, value]) => (value ? `  ${`${label}:`.padEnd(16)}${value}` : [])),
  ];
  return lines.map((line) => `${line.replace(CONTROLS, " ")}\n`).join("");
}

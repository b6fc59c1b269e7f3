import { sampleAlert } from "../sample-alert.js";

export const link = "https://jobs.example.test/incidents/7?tab=jobs&all=1";
export const addresses = { from: "Alerts <alerts@example.test>", to: "dana@example.test" };

export function alertOf(type = "incident.opened", data = {}) {
  const alert = sampleAlert({}, { firstAction: "Rotate the mail key, then requeue." });
  return { ...alert, type, data: { ...alert.data, url: link, ...data } };
}

let sent = 0;
export function send(channel, alert = alertOf(), delivery = {}) {
  return channel.send(alert, { id: `msg_${++sent}`, signal: new AbortController().signal, warn() {}, ...delivery });
}

/** The error of a send that must fail. */
export function failure(channel, alert = alertOf(), delivery = {}) {
  return send(channel, alert, delivery).then(
    () => Promise.reject(new Error("The send succeeded.")),
    (error) => error,
  );
}

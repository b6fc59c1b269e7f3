import { UsageError } from "../../base/errors.js";
import { orElse, type Readers, readSecretUrl, requireSet } from "../../base/options.js";
import type { Alert, DigestEntry } from "../message.js";
import type { Channel } from "../options.js";
import { type ChannelOptions, channelReaders, incidentKey, makeChannel, readChannelOptions } from "./channel.js";
import { allFields, LINK, oneLine, outlineOf, shorten } from "./outline.js";
import { isClientError, postJson, type Receiver } from "./post.js";
import { unlessUnset } from "./unset.js";

/** The options of the `pagerDuty` channel. */
export interface PagerDutyOptions extends ChannelOptions {
  /** The integration key of an Events API v2 integration. Undefined stops a worker from starting. */
  routingKey: string | undefined;
  /** Default "https://events.pagerduty.com/v2/enqueue". Accounts in the EU use events.eu.pagerduty.com. */
  url?: string | URL | undefined;
}

const MAX_SUMMARY_CHARS = 1_024;
const MAX_NAME_CHARS = 255;
const MAX_DETAIL_CHARS = 6_000;
const EVENTS_AT_ONCE = 10;

const receiver: Receiver = {
  name: "PagerDuty",
  refuses: isClientError,
  readReply: (status) => ({
    advice: isClientError(status)
      ? "Check the routingKey, and that the url is that of the account's region."
      : undefined,
    // It sends no Retry-After, and asks for at least this long.
    waitSeconds: status === 429 ? 30 : undefined,
  }),
};

const readers = {
  routingKey: readRoutingKey,
  url: orElse("https://events.pagerduty.com/v2/enqueue", readSecretUrl),
  ...channelReaders,
} satisfies Readers<PagerDutyOptions>;

/** A channel that triggers, acknowledges and resolves one PagerDuty alert for each incident. */
export function pagerDuty(options: PagerDutyOptions): Channel {
  return unlessUnset(() => makePagerDuty(options));
}

function makePagerDuty(options: PagerDutyOptions): Channel {
  const { routingKey, url, refs } = readChannelOptions(options, "pagerDuty", readers);
  return makeChannel(refs, async (alert, { signal }) => {
    const events = eventsFor(alert);
    const post = (fields: object) =>
      postJson(url, {}, JSON.stringify({ routing_key: routingKey, ...fields }), signal, receiver);
    // PagerDuty does not page for a trigger on an acknowledged alert, so that one is ended first.
    if (alert.data.acknowledgementEnded) await post(event("resolve", alert));
    while (events.length > 0) await Promise.all(events.splice(0, EVENTS_AT_ONCE).map(post));
  });
}

function readRoutingKey(value: unknown, what: string): string {
  requireSet(value, what);
  if (typeof value === "string" && /^\w{32}$/.test(value.trim())) return value.trim();
  throw new UsageError(
    `${what} must be 32 letters and digits: the integration key of an Events API v2 integration, ` +
      "not a REST API key. It is not shown, as it may be a secret.",
  );
}

function event(action: string, { data }: Alert, incident: Parameters<typeof incidentKey>[1] = data) {
  return { event_action: action, dedup_key: incidentKey(data.environment, incident) };
}

function eventsFor(alert: Alert): object[] {
  const { type, data } = alert;
  if (type === "incident.resolved") return [event("resolve", alert)];
  if (type === "incident.acknowledged") return [event("acknowledge", alert)];
  const trigger = { ...event("trigger", alert), ...describe(alert) };
  if (type !== "digest") return [trigger];

  // A digest has the id of its gravest incident, so its page ends with that one, and a new digest follows for the
  // rest. The messages that it stands for may have ended others that PagerDuty still pages for.
  const inState = (wanted: DigestEntry["state"]) => (data.incidents ?? []).filter(({ state }) => state === wanted);
  return [
    ...(inState("open").length > 0 ? [trigger] : []),
    ...inState("acknowledged").map((incident) => event("acknowledge", alert, incident)),
    ...inState("resolved").map((incident) => event("resolve", alert, incident)),
  ];
}

function describe(alert: Alert) {
  const { data } = alert;
  const outline = outlineOf(alert);
  const name = (text: string) => shorten(oneLine(text), MAX_NAME_CHARS) || "jobwarden";
  const opening = data.drill ? "DRILL, nothing is broken" : outline.status;
  // PagerDuty may sort the details by name, so a number keeps their order.
  const details = allFields(outline).map(({ label, text }, index) => [
    `${String(index + 1).padStart(2, "0")} ${label}`,
    shorten(text, MAX_DETAIL_CHARS),
  ]);
  return {
    client: "jobwarden",
    ...(outline.link && { client_url: outline.link, links: [{ href: outline.link, text: LINK }] }),
    payload: {
      summary: shorten(`${opening} (${outline.place}) ${outline.summary}`, MAX_SUMMARY_CHARS),
      source: name(data.environment),
      severity: data.drill ? "info" : data.severity,
      timestamp: data.firstAt,
      component: name(data.subject),
      ...(data.feature && { group: name(data.feature) }),
      class: data.drill ? "drill" : data.rule,
      custom_details: Object.fromEntries(details),
    },
  };
}

import { formatDuration, HOUR } from "../base/duration.js";
import type { Logger } from "../base/logger.js";
import type { Database } from "../db/store.js";
import { printAlert } from "./channels/standard-error.js";
import { dropLeftBehind, giveUpMessages, pruneAlerts, readLiveChannels } from "./cleanup-queries.js";
import { GIVE_UP_AFTER_MS } from "./delivery.js";
import { STANDARD_ERROR } from "./options.js";
import { markCopied, strandedMessages } from "./outbox.js";
import { readIncidents, saveIncident } from "./queries.js";
import { type OwnAlerts, publishedSettings, SETTINGS_NAME, settingsInForce } from "./settings.js";

const BATCH = 500;
const PRUNE_EVERY_MS = HOUR;

/** Shows messages that only another process could send and none has, so that they are not silent meanwhile. */
export async function copyStranded(db: Database, ownChannels: readonly string[], afterMs: number): Promise<void> {
  const messages = await db.read(() => strandedMessages(ownChannels, afterMs, BATCH));
  for (const { alert, channel } of messages) {
    await printAlert(
      alert,
      `This alert has not reached the channel "${channel}", which this process does not have. ` +
        "Start a worker or watchdog with the config that names it.",
    );
  }
  await db.write(() => markCopied(messages.map((message) => message.messageId)));
}

/** Drops the messages of channels that have left the config, which would otherwise count as undelivered for days. */
export async function dropAbandoned(db: Database, own: OwnAlerts, logger: Logger): Promise<void> {
  const dropped = await db.write(function* () {
    const published = yield* publishedSettings();
    // With no settings at all, nothing says that a channel is gone.
    if (!own && !published) return [];
    const { channels } = yield* settingsInForce(own);
    const kept = [STANDARD_ERROR, ...channels, ...(yield* readLiveChannels(SETTINGS_NAME))];
    const gone = yield* dropLeftBehind(kept, BATCH);
    if (gone.length === 0) return gone;
    // A channel that comes back is then told anew.
    for (const incident of yield* readIncidents(
      gone.map((each) => each.incident),
      { lock: true },
    )) {
      if (incident.resolvedAt !== null) continue;
      const missed = gone.filter((each) => each.incident === incident.id).map(({ channel }) => channel);
      const told = incident.course.told.filter((channel) => !missed.includes(channel));
      yield* saveIncident({ ...incident, course: { ...incident.course, told } });
    }
    return gone;
  });
  for (const { incident, channel } of dropped) {
    logger.warn({ incident, channel }, `Dropped an alert for "${channel}", since no config in use has that channel.`);
  }
}

/** Resolves to the wait before the next round. */
export async function pruneOnce(db: Database, logger: Logger): Promise<number> {
  const { pruned, givenUp } = await db.write(function* () {
    return { pruned: yield* pruneAlerts(BATCH), givenUp: yield* giveUpMessages(BATCH) };
  });
  for (const { incident, channel, lastError } of givenUp) {
    logger.error(
      { incident, channel },
      `Gave up on an alert that "${channel}" has not taken for ${formatDuration(GIVE_UP_AFTER_MS)}. ` +
        `${lastError ?? "No process has this channel."} "jobwarden incidents list" still shows the incident.`,
    );
  }
  return pruned + givenUp.length >= BATCH ? 0 : PRUNE_EVERY_MS;
}

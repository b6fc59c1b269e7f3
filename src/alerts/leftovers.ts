import { GIVE_UP_AFTER_MS } from "../core/delivery.js";
import { formatDuration } from "../core/duration.js";
import type { Logger } from "../core/logger.js";
import { giveUpMessages, pruneAlerts } from "../store/alert-pruning.js";
import { markCopied, strandedMessages } from "../store/outbox.js";
import type { Database } from "../store/store.js";
import { printAlert } from "./channels/standard-error.js";

const BATCH = 500;
const PRUNE_EVERY_MS = 3_600_000;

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

import { describeCadence } from "../../base/cadence.js";
import { formatDuration } from "../../base/duration.js";
import { listSome } from "../../base/phrases.js";
import type { JobPolicy } from "../../engine/job/job-policy.js";
import { defaultQueuePolicy } from "../../engine/job/queue-policy.js";
import type { Setup } from "./setup.js";

/** What healthy means for a job, for someone who does not read its settings. */
export function healthySentence(setup: Setup, { name, queue, timeouts, retry }: JobPolicy): string {
  const { maxWaitMs, window } = new Map(Object.entries(setup.queues)).get(queue) ?? defaultQueuePolicy;
  const cadences = Object.values(setup.schedules)
    .filter(({ job }) => job === name)
    .map(({ policy }) => `${describeCadence(policy.cadence)}, at most ${formatDuration(policy.graceMs)} late`)
    .sort();
  const starts =
    cadences.length > 0
      ? `starts on schedule (${listSome([...new Set(cadences)], 3)})`
      : `starts within ${formatDuration(maxWaitMs)} of being due${window ? " in its queue's window" : ""}`;
  const finishMs = timeouts.softMs ?? timeouts.hardMs;
  const moves =
    timeouts.progressMs < finishMs ? `, shows progress at least every ${formatDuration(timeouts.progressMs)}` : "";
  const attempts = retry.maxAttempts === 1 ? "on its only attempt" : `in at most ${retry.maxAttempts} attempts`;
  return `It ${starts}${moves}, finishes within ${formatDuration(finishMs)} and succeeds ${attempts}.`;
}

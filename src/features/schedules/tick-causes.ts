import type { TickCause } from "./tick.js";

/** Each finishes the sentence "It was skipped or missed because …". */
export const causePhrases: Record<TickCause, string> = {
  "nothing-running": "nothing was running (no worker and no watchdog)",
  "no-worker": "no worker took the job",
  "queue-paused": "its queue or job type was paused",
  "window-closed": "its queue was outside its window",
  "breaker-open": "its job's breaker was open",
  busy: "the workers were busy or at a limit",
  overlap: "the previous run was still going",
  "schedule-paused": "the schedule was paused",
  "schedule-retired": "the schedule had left the config",
  unfinished: "the job had started, but not succeeded within finishWithin",
  failed: "the job became a dead letter",
};

const phrases: Record<string, string> = {
  acknowledge: "Acknowledged",
  cancel: "Cancelled",
  dismiss: "Dismissed",
  drill: "Started a drill",
  limit: "Set a limit",
  "mark-done": "Marked a step as done",
  pause: "Paused",
  requeue: "Requeued",
  resolve: "Resolved",
  restart: "Restarted",
  resume: "Resumed",
  "run-again": "Let a step run again",
  "schedule-pause": "Paused",
  "schedule-resume": "Resumed",
  "schedule-run": "Ran now",
  silence: "Silenced",
  unsilence: "Lifted a silence",
};

export function describeAction(action: string): string {
  return phrases[action] ?? action.charAt(0).toUpperCase() + action.slice(1).replaceAll("-", " ");
}

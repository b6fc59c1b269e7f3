import { formatDuration } from "../../../base/duration.js";
import { formatMemory } from "../../../base/memory.js";
import type { JobPolicy } from "../../job/job-policy.js";
import { ownFailure, type Report } from "../../settle/ending.js";
import type { Death } from "./subprocess.js";

/** Finishes the sentence "The job's process …". */
export function describeDeath(death: Death, maxMemoryBytes: number | null): string {
  const cap =
    maxMemoryBytes === null ? "the heap that Node.js allows" : `its maxMemory of ${formatMemory(maxMemoryBytes)}`;
  const advice = "Raise maxMemory, or hold less at once.";
  switch (death.kind) {
    case "memory":
      return `was killed at ${formatMemory(death.bytes)}, over ${cap}. ${advice}`;
    case "heap":
      return `ran out of memory within ${cap}. ${advice}`;
    case "timeout": {
      const timeout = death.step === null ? "its hard timeout" : `the timeout of step "${death.step}"`;
      return `was killed, having run past ${timeout} (${formatDuration(death.ms)}).`;
    }
    case "unstarted":
      return `could not be made: ${death.reason}.`;
    case "exit":
      if (death.signal === null) return `exited with status ${death.status}. Look for a call of process.exit.`;
      return death.signal === "SIGKILL"
        ? "was killed by SIGKILL, which the system sends when memory runs out."
        : `was ended by ${death.signal}. The worker's standard error may say why.`;
  }
}

/** How an attempt ends whose process died under it. Like a lost worker's job, it waits for a person if `onStuck` says so. */
export function deathReport(death: Death, policy: JobPolicy, step: string | null): Report {
  const message = `The job's process ${describeDeath(death, policy.maxMemoryBytes)}`;
  if (death.kind === "timeout") {
    return { outcome: "timed-out", failure: ownFailure("TimeoutError", message, "timeout", death.step ?? step) };
  }
  const type = death.kind === "memory" || death.kind === "heap" ? "OutOfMemory" : "ProcessCrashed";
  return { outcome: "failed", failure: ownFailure(type, message, "other", step), review: policy.onStuck === "review" };
}

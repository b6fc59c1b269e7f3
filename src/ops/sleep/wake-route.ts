import { isSameSecret } from "../../base/secrets/compare.js";

/** For how many milliseconds the worker now stays awake. It also shows that a worker has answered, and no other server. */
export const AWAKE_HEADER = "jobwarden-awake";

/** What a worker without `idle` promises. */
const ALWAYS_AWAKE_MS = 60_000;

/** A worker or a watchdog that runs in this process. */
export interface Wakeable {
  secret: string;
  wake(): void;
}

/** Answers from memory alone, so a stranger's request never reaches the database. */
export function answerWake(request: Request, running: readonly Wakeable[], sleepAfterMs = ALWAYS_AWAKE_MS): Response {
  const refuse = (status: number, text: string) => new Response(`${text}\n`, { status });
  if (running.length === 0) return refuse(503, "No worker with idle or wakeUrl in its config is running here.");
  const given = request.headers.get("authorization") ?? "";
  if (!running.some(({ secret }) => isSameSecret(given, `Bearer ${secret}`)))
    return refuse(401, "Only a process that shares this worker's database can wake it.");
  for (const { wake } of running) wake();
  return new Response(null, { status: 204, headers: { [AWAKE_HEADER]: String(sleepAfterMs) } });
}

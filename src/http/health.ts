import { Hono } from "hono";
import type { Warden } from "../warden.js";
import { after } from "../worker/loop.js";

/** A database that has gone silent holds a call for longer than a probe waits. */
const DEADLINE_MS = 3_000;

/** Anyone may ask, so the answer has no details, and requests that come together share one query. */
export function healthRoutes(warden: Pick<Warden, "isWatched">): Hono {
  let asking: Promise<boolean> | undefined;
  return new Hono().get("/", async (c) => {
    asking ??= warden.isWatched().finally(() => {
      asking = undefined;
    });
    return (await inTime(asking)) ? c.text("OK") : c.text("unavailable", 503);
  });
}

function inTime(answer: Promise<boolean>): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const cancel = after(DEADLINE_MS, () => resolve(false));
    answer.then(resolve, reject).finally(cancel);
  });
}

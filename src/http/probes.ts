import { Hono } from "hono";
import type { Warden } from "../app/warden.js";
import { within } from "../base/promises.js";

/** A database that has gone silent holds a call for longer than a probe waits. */
const DEADLINE_MS = 3_000;

/** Anyone may ask, so the answer has no details, and requests that come together share one query. */
export function healthRoutes(warden: Pick<Warden, "isWatched">): Hono {
  let asking: Promise<boolean> | undefined;
  return new Hono().get("/", async (c) => {
    asking ??= warden.isWatched().finally(() => {
      asking = undefined;
    });
    const late = new Error("no answer in time");
    const watched = await within(DEADLINE_MS, asking, () => late).catch((error: unknown) => {
      if (error !== late) throw error;
      return false;
    });
    return watched ? c.text("OK") : c.text("unavailable", 503);
  });
}

/** Whoever mounts this checks the login. */
export function metricsRoutes(warden: Pick<Warden, "metrics">): Hono {
  const headers = { "Content-Type": "text/plain; version=0.0.4; charset=utf-8" };
  return new Hono().get("/", async (c) => c.body(await warden.metrics(), 200, headers));
}

import { Hono } from "hono";
import type { Warden } from "../app/warden.js";

/** Whoever mounts this checks the login. */
export function metricsRoutes(warden: Pick<Warden, "metrics">): Hono {
  const headers = { "Content-Type": "text/plain; version=0.0.4; charset=utf-8" };
  return new Hono().get("/", async (c) => c.body(await warden.metrics(), 200, headers));
}

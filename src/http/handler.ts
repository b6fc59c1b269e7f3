import { Hono } from "hono";
import { DatabaseUnavailableError, messageOf } from "../core/errors.js";
import type { Logger } from "../core/logger.js";
import { scrubAndCut } from "../core/redact.js";
import type { Warden } from "../warden.js";
import { healthRoutes } from "./health.js";
import { pingRoutes } from "./ping.js";

export interface HandlerOptions {
  logger: Logger;
  /** Without it, monitors can be pinged only by uuid. */
  pingKey?: string;
}

const REPEAT_LOG_MS = 60_000;

/** Everything that `serve` answers, as one function from a request to its response. */
export function createHandler(
  warden: Warden,
  { logger, pingKey }: HandlerOptions,
): (request: Request) => Promise<Response> {
  const app = new Hono();
  let loggedAt = Number.NEGATIVE_INFINITY;

  app.use(async (c, next) => {
    c.header("Cache-Control", "no-store");
    c.header("X-Content-Type-Options", "nosniff");
    await next();
  });
  app.route("/ping", pingRoutes(warden.monitors, pingKey));
  app.route("/healthz", healthRoutes(warden));
  app.notFound((c) => c.text("not found", 404));
  app.onError((error, c) => {
    // Never the path: a ping's holds a secret.
    if (performance.now() - loggedAt >= REPEAT_LOG_MS) {
      loggedAt = performance.now();
      logger.error({}, `Could not answer a request. ${scrubAndCut(messageOf(error), 1000)}`);
    }
    return error instanceof DatabaseUnavailableError
      ? c.text("unavailable", 503, { "Retry-After": "5" })
      : c.text("internal error", 500);
  });
  return async (request) => await app.fetch(request);
}

import { Hono } from "hono";
import type { Warden } from "../app/warden.js";
import { messageOf } from "../base/errors.js";
import type { Logger } from "../base/logger.js";
import { scrubAndCut } from "../base/secrets/scrub.js";
import { type AppEnv, identify } from "./access/gate.js";
import { requireRight } from "./access/rights.js";
import { Guesses, type Token } from "./access/tokens.js";
import { type Address, type Listening, listen } from "./listen.js";
import { metricsRoutes } from "./probes.js";
import { Refusal, refusalOf } from "./refusal.js";

interface WorkerServerOptions extends Address {
  logger: Logger;
  tokens: readonly Token[];
  /** The worker has started, and has not been told to stop. */
  isReady(): boolean;
}

/** What `work --port` answers. */
export function startWorkerServer(warden: Warden, options: WorkerServerOptions): Promise<Listening> {
  const { logger, tokens, isReady } = options;
  const gate = { tokens, guesses: new Guesses() };
  const app = new Hono<AppEnv>();
  app.use(async (c, next) => {
    await next();
    c.header("Cache-Control", "no-store");
  });
  // Any answer shows that the event loop runs. The database is not asked: a failed probe restarts the process, which
  // does not end an outage, and would cut off every worker's running jobs at once.
  app.get("/healthz", (c) =>
    c.req.query("ready") === undefined || isReady() ? c.text("OK") : c.text("unavailable", 503),
  );
  app.post("/wake", (c) => warden.wake(c.req.raw));
  app.use(async (c, next) => {
    const caller = await identify(gate, c);
    if (!caller || caller instanceof Response)
      throw new Refusal("unauthenticated", "Send a token in the Authorization header.");
    requireRight(caller, "read");
    await next();
  });
  app.route("/metrics", metricsRoutes(warden));
  app.notFound(() => new Refusal("not-found", "A worker answers only /metrics, /healthz and /wake.").toResponse());
  app.onError((error) => {
    const refusal = refusalOf(error);
    if (refusal.status >= 500) logger.error({}, `Could not answer a request. ${scrubAndCut(messageOf(error), 1000)}`);
    return refusal.toResponse();
  });
  return listen(async (request, host) => await app.fetch(request, { host }), options);
}

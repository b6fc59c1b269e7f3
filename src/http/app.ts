import { type ErrorHandler, Hono, type MiddlewareHandler } from "hono";
import type { Warden } from "../app/warden.js";
import { messageOf } from "../base/errors.js";
import type { Logger } from "../base/logger.js";
import { scrubAndCut } from "../base/secrets/scrub.js";
import { refuseCrossSite, requireJson } from "./access/cross-site.js";
import type { AppEnv, Gate } from "./access/gate.js";
import { requireRight } from "./access/rights.js";
import { apiRoutes } from "./api/router.js";
import { pageRoutes } from "./dashboard.js";
import { healthRoutes } from "./health.js";
import { metricsRoutes } from "./metrics.js";
import { pingRoutes } from "./ping.js";
import { Refusal, refusalOf } from "./refusal.js";

interface AppOptions {
  gate: Gate;
  /** Empty, or with a slash at its start and none at its end. */
  basePath: string;
  logger: Logger;
  pingKey: string | undefined;
}

const REPEAT_LOG_MS = 60_000;
const MAX_LOGGED_KINDS = 20;

const guardHeaders = {
  "Content-Security-Policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
  "Cross-Origin-Opener-Policy": "same-origin",
  // With no-referrer, a form's Origin would be "null".
  "Referrer-Policy": "same-origin",
  "X-Content-Type-Options": "nosniff",
  "X-Frame-Options": "DENY",
};

/** Everything that is answered over HTTP. Whatever is added after `admit` needs a login. */
export function createApp(warden: Warden, { gate, basePath, logger, pingKey }: AppOptions) {
  const app = new Hono<AppEnv>({ getPath: (request) => pathWithin(basePath, request) });
  app.use(async (c, next) => {
    await next();
    if (!c.res.headers.has("Cache-Control")) c.header("Cache-Control", "no-store");
    for (const [name, value] of Object.entries(guardHeaders)) c.res.headers.set(name, value);
  });
  app.all(OUTSIDE, () => {
    throw new Refusal("not-found", "This path is outside the handler's basePath. Set that to where it is mounted.");
  });
  // The page's relative URLs need a slash after the mount path, and Next.js takes off one that ends a URL.
  app.get(MOUNT, (c) => c.redirect(`./${basePath.split("/").at(-1)}${DOCUMENT}`));
  app.route("/ping", pingRoutes(warden.monitors, pingKey));
  app.route("/healthz", healthRoutes(warden));
  if (gate.loginRoutes) app.route("/", gate.loginRoutes);

  app.use(admit(gate));
  app.route("/", apiRoutes(warden));
  app.use(async (c, next) => {
    requireRight(c.var.caller, "read");
    await next();
  });
  app.route("/metrics", metricsRoutes(warden));
  app.route("/", pageRoutes());
  app.notFound(() => new Refusal("not-found", "There is nothing at this path.").toResponse());
  app.onError(answerErrors(logger));
  return async (request: Request, host?: unknown): Promise<Response> => await app.fetch(request, { host });
}

// A URL's path never holds a space, so no request can name these itself.
const OUTSIDE = "/ outside";
const MOUNT = "/ mount";
const DOCUMENT = "/index.html";

function pathWithin(basePath: string, request: Request): string {
  const { pathname } = new URL(request.url);
  if (pathname === basePath) return MOUNT;
  if (!pathname.startsWith(`${basePath}/`)) return OUTSIDE;
  const path = pathname.slice(basePath.length);
  return path === DOCUMENT ? "/" : path;
}

function admit(gate: Gate): MiddlewareHandler<AppEnv> {
  return async (c, next) => {
    const request = c.req.raw;
    const caller = await gate.identify(request, c.env.host);
    const forPage = c.req.path === "/";
    // A script cannot follow a redirect to a login page, and must learn that the login is gone.
    if (caller instanceof Response && (forPage || caller.status >= 400)) return caller;
    // The browser carries the URL's fragment along, so an alert's link survives the login.
    if (caller === null && forPage && gate.loginRoutes) return c.redirect("login", 303);
    if (caller === null || caller instanceof Response) {
      throw new Refusal("unauthenticated", "Log in first, or send a token in the Authorization header.");
    }
    if (request.method !== "GET" && request.method !== "HEAD") {
      refuseCrossSite(request);
      if (caller.via !== "bearer") requireJson(request);
    }
    c.set("caller", caller);
    return await next();
  };
}

function answerErrors(logger: Logger): ErrorHandler<AppEnv> {
  const logged = new Set<string>();
  let since = Number.NEGATIVE_INFINITY;

  // Never the path: a ping's holds a secret.
  function log(message: string): void {
    if (performance.now() - since >= REPEAT_LOG_MS) {
      since = performance.now();
      logged.clear();
    }
    if (logged.has(message) || logged.size >= MAX_LOGGED_KINDS) return;
    logged.add(message);
    logger.error({}, `Could not answer a request. ${message}`);
  }

  return (error, c) => {
    const refusal = refusalOf(error);
    if (refusal.status >= 500) log(scrubAndCut(messageOf(error), 1000));
    if (!/^\/(ping|healthz)(\/|$)/.test(c.req.path)) return refusal.toResponse();
    if (refusal.code === "unavailable") return c.text("unavailable", 503, refusal.headers);
    return refusal.status < 500 ? c.text("bad request", 400) : c.text("internal error", 500);
  };
}

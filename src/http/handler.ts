import type { Warden } from "../app/warden.js";
import { readLogger } from "../base/default-logger.js";
import { UsageError } from "../base/errors.js";
import type { Logger } from "../base/logger.js";
import { readOptions } from "../base/options.js";
import { type Authorize, hostGate } from "./access/gate.js";
import { readTokens, type Token } from "./access/tokens.js";
import { createApp } from "./app.js";
import { readPingKey } from "./ping.js";

/** The options of `createHandler`. */
export interface HandlerOptions<Host = unknown> {
  /** Asked for every request but those to `/healthz` and `/ping`, and those with one of `tokens`. */
  authorize: Authorize<Host>;
  /** The path at which the handler is mounted, such as `/admin/jobs`. Default: the root. */
  basePath?: string;
  /** Bearer tokens for programs, beside the host's login. */
  tokens?: readonly Token[];
  /** Without it, monitors can be pinged only by uuid. */
  pingKey?: string;
  /** Gets the cause of each answer with a status of 500 or more. Default: as in the config, JSON lines. */
  logger?: Logger | false;
}

/** `host` is handed on to `authorize`. */
export type Handler<Host = unknown> = (request: Request, host?: Host) => Promise<Response>;

/** The dashboard, the API, `/metrics`, `/healthz` and `/ping` behind your own login. It starts no watchdog. */
export function createHandler<Host = unknown>(warden: Warden, options: HandlerOptions<Host>): Handler<Host> {
  const given = readOptions(options, "createHandler", ["authorize", "basePath", "tokens", "pingKey", "logger"]);
  if (typeof given.authorize !== "function") {
    throw new UsageError(
      "createHandler needs authorize, or anyone could read and change your jobs. " +
        "Give a function from a request to { name, role }, or to null for a stranger.",
    );
  }
  return createApp(warden, {
    gate: hostGate(options.authorize, readTokens(given.tokens)),
    basePath: readBasePath(given.basePath ?? ""),
    logger: readLogger(given.logger),
    pingKey: readPingKey(given.pingKey, "createHandler: pingKey"),
  });
}

/** Encoded as a request's URL has it. */
function readBasePath(value: unknown): string {
  if (typeof value !== "string" || !/^(\/[^/\\?#*]+)*\/?$/.test(value)) {
    throw new UsageError('createHandler: basePath must be a path such as "/admin/jobs", with no host and no wildcard.');
  }
  return new URL(value, "http://localhost").pathname.replace(/\/$/, "");
}

import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { readAttribution } from "../admin/selection.js";
import { JobwardenError } from "../core/errors.js";
import type { Logger } from "../core/logger.js";
import type { Warden } from "../warden.js";
import { after } from "../worker/loop.js";
import { loginGate, type OneTimeLink } from "./access/login.js";
import type { Token } from "./access/tokens.js";
import { createApp } from "./app.js";
import { toNodeHandler } from "./frameworks.js";

export interface ServerOptions {
  logger: Logger;
  host: string;
  /** 0 takes a free one. */
  port: number;
  tokens?: readonly Token[];
  pingKey?: string;
}

export interface RunningServer {
  url: string;
  /** Logs in the first browser that opens it. Null when there are tokens. */
  loginLink: string | null;
  /** Lets the requests under way end, for a few seconds or until `hurried` resolves. */
  close(hurried?: Promise<unknown>): Promise<void>;
}

const STOP_GRACE_MS = 5_000;
/** Longer than a load balancer's usual minute, so that it never sends a request into a connection that is closing. */
const KEEP_ALIVE_MS = 65_000;

/** A server with a login of its own. */
export async function startServer(warden: Warden, options: ServerOptions): Promise<RunningServer> {
  const { logger, host, port, tokens = [], pingKey } = options;
  const link = tokens.length === 0 ? oneTimeLink() : undefined;
  const app = createApp(warden, { gate: loginGate(tokens, link), basePath: "", logger, pingKey });
  const server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS }, toNodeHandler(app));
  try {
    await once(server.listen(port, host), "listening");
  } catch (cause) {
    const { code } = cause as NodeJS.ErrnoException;
    const way = code === "EADDRINUSE" ? "Another process has it; give another --port." : "Check --host and --port.";
    throw new JobwardenError(`Could not listen on port ${port} of ${host} (${code}). ${way}`, { cause });
  }
  const url = urlOf(server);
  return {
    url,
    loginLink: link ? `${url.replace(/\/\/(0\.0\.0\.0|\[::\]):/, "//localhost:")}/login?code=${link.code}` : null,
    close: (hurried) => close(server, hurried),
  };
}

/** It is printed for whoever started the process, so the audit log gets their login name. */
function oneTimeLink(): OneTimeLink {
  const secret = () => randomBytes(24).toString("hex");
  return { code: secret(), token: { name: readAttribution({}, "serve").actor, role: "operator", token: secret() } };
}

function urlOf(server: Server): string {
  const { address, family, port } = server.address() as AddressInfo;
  return `http://${family === "IPv6" ? `[${address}]` : address}:${port}`;
}

async function close(server: Server, hurried: Promise<unknown> | undefined): Promise<void> {
  const cancel = after(STOP_GRACE_MS, () => server.closeAllConnections());
  const closed = once(server.close(), "close");
  await Promise.race([closed, hurried ?? closed]);
  cancel();
  server.closeAllConnections();
}

import { randomBytes } from "node:crypto";
import { loginName } from "../admin/actions/attribution.js";
import type { Warden } from "../app/warden.js";
import type { Logger } from "../base/logger.js";
import { loginGate, type OneTimeLink } from "./access/login.js";
import type { Token } from "./access/tokens.js";
import { createApp } from "./handler.js";
import { type Address, type Listening, listen } from "./listen.js";

interface ServerOptions extends Address {
  logger: Logger;
  tokens?: readonly Token[];
  pingKey?: string;
}

export interface RunningServer extends Listening {
  /** Logs in the first browser that opens it. Null when there are tokens. */
  loginLink: string | null;
}

/** A server with a login of its own. */
export async function startServer(warden: Warden, options: ServerOptions): Promise<RunningServer> {
  const { logger, tokens = [], pingKey } = options;
  const link = tokens.length === 0 ? oneTimeLink() : undefined;
  const app = createApp(warden, { gate: loginGate(tokens, link), basePath: "", logger, pingKey });
  const server = await listen(app, options);
  const reachable = server.url.replace(/\/\/(0\.0\.0\.0|\[::\]):/, "//localhost:");
  return { ...server, loginLink: link ? `${reachable}/login?code=${link.code}` : null };
}

/** It is printed for whoever started the process, so the audit log gets their login name. */
function oneTimeLink(): OneTimeLink {
  const secret = () => randomBytes(24).toString("hex");
  return { code: secret(), token: { name: loginName(), role: "operator", token: secret() } };
}

import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { JobwardenError } from "../base/errors.js";
import { after } from "../base/loop.js";
import { toNodeHandler } from "./frameworks.js";

export interface Address {
  host: string;
  /** 0 takes a free one. */
  port: number;
}

export interface Listening {
  url: string;
  /** Lets the requests under way end, for a few seconds or until `hurried` resolves. */
  close(hurried?: Promise<unknown>): Promise<void>;
}

const STOP_GRACE_MS = 5_000;
/** Longer than a load balancer's usual minute, so that it never sends a request into a connection that is closing. */
const KEEP_ALIVE_MS = 65_000;

export async function listen(
  answer: (request: Request, host: unknown) => Promise<Response>,
  { host, port }: Address,
): Promise<Listening> {
  const server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS }, toNodeHandler(answer));
  try {
    await once(server.listen(port, host), "listening");
  } catch (cause) {
    const { code } = cause as NodeJS.ErrnoException;
    const way = code === "EADDRINUSE" ? "Another process has it; give another --port." : "Check --host and --port.";
    throw new JobwardenError(`Could not listen on port ${port} of ${host} (${code}). ${way}`, { cause });
  }
  return { url: urlOf(server), close: (hurried) => close(server, hurried) };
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

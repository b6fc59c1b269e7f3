import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type OutgoingHttpHeaders } from "node:http";
import type { AddressInfo } from "node:net";
import { onTestFinished } from "vitest";

export interface ReceivedRequest {
  method: string;
  /** With the query string. */
  path: string;
  headers: IncomingHttpHeaders;
  body: string;
  /** The parsed body, or undefined when it is no JSON. */
  json: unknown;
  /** Milliseconds since the epoch. */
  at: number;
}

interface Reply {
  status?: number;
  headers?: OutgoingHttpHeaders;
  /** An object is sent as JSON. */
  body?: string | object;
}

type Handler = (request: ReceivedRequest) => Reply | undefined | Promise<Reply | undefined>;

/** A loopback server that lives until the test finishes. A request is in `requests` before the handler sees it. */
export async function startHttp(handler: Handler = () => undefined) {
  const requests: ReceivedRequest[] = [];
  const server = createServer((incoming, outgoing) => {
    const chunks: Buffer[] = [];
    incoming.on("data", (chunk) => chunks.push(chunk));
    // A handler that throws is a bug in the test, and fails the run as an unhandled rejection.
    incoming.on("end", async () => {
      const { method = "GET", url: path = "/", headers } = incoming;
      const text = Buffer.concat(chunks).toString();
      const request = { method, path, headers, body: text, json: parseIfJson(text), at: Date.now() };
      requests.push(request);
      const reply = (await handler(request)) ?? {};
      if (typeof reply.body === "object") outgoing.setHeader("content-type", "application/json");
      outgoing.writeHead(reply.status ?? 200, reply.headers);
      outgoing.end(typeof reply.body === "object" ? JSON.stringify(reply.body) : reply.body);
    });
  });
  onTestFinished(async () => {
    server.close().closeAllConnections();
    await once(server, "close");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, requests };
}

function parseIfJson(text: string) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

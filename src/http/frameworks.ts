import { randomUUID } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { getRequestListener } from "@hono/node-server";

type Answer<Host> = (request: Request, host: Host) => Promise<Response>;

/** What Express and its body parsers add to a request. */
type Incoming = IncomingMessage & { originalUrl?: string; body?: unknown; rawBody?: unknown };

/** For Express, Connect and `node:http`: `app.use(basePath, toNodeHandler(handler))`. `authorize` gets `req` too. */
export function toNodeHandler<Host>(handler: Answer<Host>) {
  return (incoming: IncomingMessage, outgoing: ServerResponse): Promise<void> =>
    respond((request) => handler(request, incoming as Host), incoming, outgoing);
}

/** As much of Fastify as the plugin uses. */
interface FastifyScope {
  removeAllContentTypeParsers(): unknown;
  addContentTypeParser(
    type: string,
    parse: (request: unknown, body: unknown, done: (error: null) => void) => void,
  ): unknown;
  all(
    path: string,
    handle: (request: { raw: IncomingMessage }, reply: { raw: ServerResponse; hijack(): unknown }) => Promise<void>,
  ): unknown;
}

/** `app.register(toFastifyPlugin(handler), { prefix: basePath })`. Your hooks run first, and `authorize` gets `request`. */
export function toFastifyPlugin<Host>(handler: Answer<Host>): (app: object) => Promise<void> {
  return async (app) => {
    const scope = app as FastifyScope;
    // Only within this plugin: the body stays unread, so that no number in it is rounded.
    scope.removeAllContentTypeParsers();
    scope.addContentTypeParser("*", (_request, _body, done) => done(null));
    for (const path of ["/", "/*"]) {
      scope.all(path, (host, reply) => {
        reply.hijack();
        return respond((request) => handler(request, host as Host), host.raw, reply.raw);
      });
    }
  };
}

async function respond(
  answer: (request: Request) => Promise<Response>,
  incoming: Incoming,
  outgoing: ServerResponse,
): Promise<void> {
  incoming.url = incoming.originalUrl ?? incoming.url;
  // The listener reads `rawBody` in place of a stream that a body parser has used up.
  if (incoming.readableEnded && !Buffer.isBuffer(incoming.rawBody)) incoming.rawBody = restoreBody(incoming);
  // The application's own code runs in this process, and must find the usual Request and Response.
  await getRequestListener(answer, { overrideGlobalObjects: false })(incoming, outgoing);
}

function restoreBody({ rawBody, body, headers }: Incoming): Buffer {
  const kept = rawBody ?? body ?? "";
  if (typeof kept === "string" || Buffer.isBuffer(kept)) return Buffer.from(kept);
  if (headers["content-type"]?.includes("urlencoded")) {
    const fields = Object.entries(kept).map(([name, value]) => (value === "" ? name : `${name}=${value}`));
    return Buffer.from(fields.join("&"));
  }
  // The parser may have rounded a large number, so one that is sure to be refused goes in its place.
  const mark = randomUUID();
  const text = JSON.stringify(kept, (_name, value) =>
    typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER ? mark : value,
  );
  return Buffer.from(text.replaceAll(`"${mark}"`, "1e999"));
}

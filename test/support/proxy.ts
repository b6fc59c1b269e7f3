import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { onTestFinished } from "vitest";

type Match = string | RegExp;

interface Trap {
  match: Match;
  onReply(link: Link): void;
}

/** The start of the message with which PostgreSQL ends every reply, after any commit. */
const readyForQuery = Buffer.from("Z\0\0\0\x05");

/** A faulty network between a client and the test PostgreSQL. It reads the traffic, so the URL must not ask for TLS. */
export async function startProxy(databaseUrl: string) {
  const target = new URL(databaseUrl);
  const links = new Set<Link>();
  const network: Network = { state: "open", traps: [] };

  const server = createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
    // Reset instead of closing the listener: another process could take the port meanwhile.
    if (network.state === "cut") return void client.resetAndDestroy();
    const upstream = connect({ host: target.hostname, port: Number(target.port || 5432), noDelay: true });
    const link = new Link(client, upstream, network);
    links.add(link);
    client.once("close", () => links.delete(link));
  });
  const cut = () => {
    network.state = "cut";
    for (const link of links) link.destroy();
  };
  onTestFinished(async () => {
    cut();
    await once(server.close(), "close");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  const url = new URL(target);
  url.host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  const nextReplyTo = (match: Match) => new Promise<Link>((onReply) => network.traps.push({ match, onReply }));
  return {
    url: url.href,
    /** Drops every connection and refuses new ones. */
    cut,
    /** Accepts connections but forwards nothing on any of them, not even their end. */
    swallow() {
      network.state = "swallowing";
    },
    /** Forwards again. A connection that lost bytes cannot go on, and is dropped. */
    restore() {
      network.state = "open";
      for (const link of links) if (link.hasLostBytes) link.destroy();
    },
    /** Lets the server finish the next request whose text or parameters match, then drops that client unanswered. */
    async loseReplyTo(match: Match) {
      (await nextReplyTo(match)).destroy();
    },
    /** Resolves once the server has finished the next matching request, with a function that releases its reply. */
    async holdReplyTo(match: Match) {
      const link = await nextReplyTo(match);
      return () => link.releaseReply();
    },
  };
}

interface Network {
  state: "open" | "cut" | "swallowing";
  traps: Trap[];
}

/** One client's connection and its counterpart to the server. */
class Link {
  hasLostBytes = false;
  /** What the client has sent since the last reply: a request can arrive in several chunks. */
  #request = "";
  #held?: { trap: Trap; reply: Buffer };

  constructor(
    private readonly client: Socket,
    private readonly server: Socket,
    private readonly network: Network,
  ) {
    client.on("data", (chunk) => this.#unlessSwallowed(() => this.#forwardRequest(chunk)));
    server.on("data", (chunk) => this.#unlessSwallowed(() => this.#forwardReply(chunk)));
    client.on("end", () => this.#unlessSwallowed(() => server.end()));
    server.on("end", () => this.#unlessSwallowed(() => client.end()));
    // A network passes a broken connection on to the other side.
    for (const socket of [client, server]) socket.on("error", () => this.#unlessSwallowed(() => this.destroy()));
    client.on("close", () => server.destroy());
  }

  destroy() {
    this.client.destroy();
    this.server.destroy();
  }

  releaseReply() {
    const reply = this.#held?.reply;
    this.#held = undefined;
    if (reply) this.client.write(reply);
  }

  #unlessSwallowed(forward: () => void) {
    if (this.network.state === "swallowing") this.hasLostBytes = true;
    else forward();
  }

  #forwardRequest(chunk: Buffer) {
    this.server.write(chunk);
    if (this.#held) return;
    this.#request += chunk.toString();
    const { traps } = this.network;
    const trap = traps.find(({ match }) =>
      typeof match === "string" ? this.#request.includes(match) : match.test(this.#request),
    );
    if (!trap) return;
    traps.splice(traps.indexOf(trap), 1);
    this.#held = { trap, reply: Buffer.alloc(0) };
  }

  #forwardReply(chunk: Buffer) {
    this.#request = "";
    if (!this.#held) return void this.client.write(chunk);
    this.#held.reply = Buffer.concat([this.#held.reply, chunk]);
    if (this.#held.reply.includes(readyForQuery)) this.#held.trap.onReply(this);
  }
}

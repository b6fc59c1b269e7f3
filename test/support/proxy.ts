import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { onTestFinished } from "vitest";

type Match = string | RegExp;

interface Trap {
  match: Match;
  /** Something that the same connection must have sent earlier. */
  after?: string;
  /** Keeps the request from the server, rather than the reply from the client. */
  onRequest?(link: Link): void;
  onReply?(link: Link): void;
}

/** The start of the message with which PostgreSQL ends every reply, after any commit. */
const readyForQuery = Buffer.from("Z\0\0\0\x05");

/** A faulty network between a client and the test PostgreSQL. It reads the traffic, so the URL must not ask for TLS. */
export async function startProxy(databaseUrl: string) {
  const target = new URL(databaseUrl);
  const links = new Set<Link>();
  const network: Network = { state: "open", traps: [] };
  let refused = 0;

  const server = createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
    // Reset instead of closing the listener: another process could take the port meanwhile.
    if (network.state === "cut") {
      refused++;
      return void client.resetAndDestroy();
    }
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
  const nextReplyTo = (match: Match, after?: string) =>
    new Promise<Link>((onReply) => network.traps.push({ match, after, onReply }));
  return {
    url: url.href,
    /** How many connections were refused while it was cut. */
    refused: () => refused,
    /** The connections that are open now. */
    connections: (): { closedByClient: boolean }[] => [...links],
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
    async loseReplyTo(match: Match, { after }: Pick<Trap, "after"> = {}) {
      (await nextReplyTo(match, after)).destroy();
    },
    /** Like `loseReplyTo`, but the client is first sent this error, as a pooler sends one that has lost its server. */
    async failReplyTo(match: Match, error: { severity: string; code: string }, { after }: Pick<Trap, "after"> = {}) {
      (await nextReplyTo(match, after)).fail(error);
    },
    /** Resolves once the server has finished the next matching request, with a function that releases its reply. */
    async holdReplyTo(match: Match) {
      const link = await nextReplyTo(match);
      return Object.assign(() => link.releaseReply(), { lose: () => link.destroy() });
    },
    /** Drops the client of the next matching request. The request reaches the server only through `deliver`. */
    async delayRequest(match: Match) {
      const link = await new Promise<Link>((onRequest) => network.traps.push({ match, onRequest }));
      return { deliver: () => link.deliverRequest() };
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
  closedByClient = false;
  /** The texts that traps wait for with `after`, once this connection has sent them. */
  readonly #sent = new Set<string>();
  #delayed?: Buffer;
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
    client.on("close", () => this.#delayed ?? server.destroy());
    client.on("end", () => {
      this.closedByClient = true;
    });
  }

  destroy() {
    this.client.destroy();
    this.server.destroy();
  }

  fail({ severity, code }: { severity: string; code: string }) {
    const fields = Buffer.from(`S${severity}\0C${code}\0Mthe pooler lost its server\0\0`);
    this.client.end(Buffer.concat([Buffer.from([69, 0, 0, 0, fields.length + 4]), fields]));
  }

  releaseReply() {
    const reply = this.#held?.reply;
    this.#held = undefined;
    if (reply) this.client.write(reply);
  }

  /** Resolves once the server has dealt with the request and closed the connection. */
  async deliverRequest() {
    await once(this.server.end(this.#delayed), "close");
  }

  #unlessSwallowed(forward: () => void) {
    if (this.network.state === "swallowing") this.hasLostBytes = true;
    else forward();
  }

  #forwardRequest(chunk: Buffer) {
    const trap = this.#held ? undefined : this.#springTrap(chunk);
    if (trap?.onRequest) {
      this.#delayed = chunk;
      this.client.destroy();
      return trap.onRequest(this);
    }
    this.server.write(chunk);
    if (trap) this.#held = { trap, reply: Buffer.alloc(0) };
  }

  #springTrap(chunk: Buffer) {
    this.#request += chunk.toString();
    const { traps } = this.network;
    const matches = (match: Match) =>
      typeof match === "string" ? this.#request.includes(match) : match.test(this.#request);
    const index = traps.findIndex(({ match, after }) => matches(match) && (!after || this.#sent.has(after)));
    for (const { after } of traps) if (after && matches(after)) this.#sent.add(after);
    return index === -1 ? undefined : traps.splice(index, 1)[0];
  }

  #forwardReply(chunk: Buffer) {
    this.#request = "";
    if (!this.#held) return void (this.#delayed ?? this.client.write(chunk));
    this.#held.reply = Buffer.concat([this.#held.reply, chunk]);
    if (this.#held.reply.includes(readyForQuery)) this.#held.trap.onReply?.(this);
  }
}

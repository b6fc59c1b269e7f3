import { once } from "node:events";
import { connect, createServer } from "node:net";

/** The requests of jobwarden's that commit. */
const COMMITS = /commit\0|exchange_\w*v2|insert_jobs_v2/;

/** One process's way to PostgreSQL, over loopback. */
export class Route {
  #server = createServer({ noDelay: true }, (client) => this.#accept(client));
  #links = new Set();
  #portOfDatabase;
  /** `{ kind }` is "delay" (with `ms`), "cut", "swallow" or "lose-commits". */
  #fault = null;

  constructor(portOfDatabase) {
    this.#portOfDatabase = portOfDatabase;
  }

  async listen() {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    return this.#server.address().port;
  }

  break(fault) {
    this.#fault = fault;
    if (fault.kind === "cut") for (const link of this.#links) link.drop();
  }

  /** A connection that has lost bytes cannot go on. With `silently`, neither side is told so. */
  mend({ silently }) {
    this.#fault = null;
    for (const link of this.#links) if (link.deaf && !silently) link.drop();
  }

  async close() {
    this.break({ kind: "cut" });
    await once(this.#server.close(), "close");
  }

  #accept(client) {
    if (this.#fault?.kind === "cut") return void client.resetAndDestroy();
    const server = connect({ host: "127.0.0.1", port: this.#portOfDatabase(), noDelay: true });
    const link = {
      deaf: false,
      committing: false,
      drop: () => {
        client.destroy();
        server.destroy();
        this.#links.delete(link);
      },
    };
    this.#links.add(link);
    const [toServer, toClient] = [this.#inOrder(link), this.#inOrder(link)];
    client.on("data", (chunk) => {
      link.committing = this.#fault?.kind === "lose-commits" && COMMITS.test(chunk.toString("latin1"));
      toServer(() => server.write(chunk));
    });
    server.on("data", (chunk) => (link.committing ? link.drop() : toClient(() => client.write(chunk))));
    // An error is followed by a close, which is how the other side learns of it.
    client.on("error", () => {}).on("close", link.drop);
    server.on("error", () => {}).on("close", () => toClient(() => client.end()));
  }

  #inOrder(link) {
    let last = Promise.resolve();
    return (forward) => {
      link.deaf ||= this.#fault?.kind === "swallow";
      if (link.deaf) return;
      const delay = this.#fault?.kind === "delay" && new Promise((resolve) => setTimeout(resolve, this.#fault.ms));
      last = Promise.all([last, delay]).then(forward);
    };
  }
}

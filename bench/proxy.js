import { once } from "node:events";
import { connect, createServer } from "node:net";

/** Relays a loopback port to the server at `url`. `tap(client, server)` gives what handles the client's bytes. */
export async function startProxy(url, tap) {
  const { hostname, port } = new URL(url);
  const proxy = createServer({ noDelay: true }, (client) => {
    const server = connect({ host: hostname, port, noDelay: true });
    server.pipe(client);
    client.on("data", tap(client, server));
    // Either end sees the other's trouble as a closed connection, and reports it.
    client.on("error", () => server.destroy()).once("close", () => server.end());
    server.on("error", () => client.destroy());
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  return Object.assign(new URL(url), { port: proxy.address().port }).href;
}

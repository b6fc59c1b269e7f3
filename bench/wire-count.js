import { startProxy } from "./proxy.js";

/** A way to PostgreSQL that counts what is asked of it. `take()` gives the counts since the last time. */
export async function countOnTheWire(url) {
  let open = 0;
  let counts = { queries: 0, statements: 0, connections: 0 };

  function note(type, body) {
    // An Execute runs one statement. A simple Query can hold several, which share its round trip.
    if (type !== "E" && type !== "Q") return;
    counts.queries++;
    counts.statements +=
      type === "E"
        ? 1
        : body
            .toString()
            .split(";")
            .filter((text) => /\w/.test(text)).length;
  }

  const proxied = await startProxy(url, (client, server) => {
    counts.connections = Math.max(counts.connections, ++open);
    client.once("close", () => open--);
    // The start-up message alone has no type byte, so it is lent one.
    let unread = Buffer.from(" ");
    return (bytes) => {
      server.write(bytes);
      unread = Buffer.concat([unread, bytes]);
      while (unread.length >= 5 && unread.length > unread.readInt32BE(1)) {
        const end = 1 + unread.readInt32BE(1);
        note(String.fromCharCode(unread[0]), unread.subarray(5, end));
        unread = unread.subarray(end);
      }
    };
  });
  return {
    url: proxied,
    take() {
      const taken = counts;
      counts = { queries: 0, statements: 0, connections: open };
      return taken;
    },
  };
}

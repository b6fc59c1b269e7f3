// A proxy that holds everything on its way to the database for a while, which lengthens each round trip by as much.

import { once } from "node:events";
import { startProxy } from "./proxy.js";

const SLICE_MS = 0.1;
const [{ url, delayMs }] = await once(process, "message");
const neverSet = new Int32Array(new SharedArrayBuffer(4));
const held = [];

/** Timers count whole milliseconds. Short naps keep finer time, and let new bytes in between them. */
function release() {
  while (held[0]?.dueAt <= performance.now()) {
    const { server, bytes } = held.shift();
    if (server.writable) server.write(bytes);
  }
  if (held.length === 0) return;
  Atomics.wait(neverSet, 0, 0, Math.min(SLICE_MS, held[0].dueAt - performance.now()));
  setImmediate(release);
}

const proxied = await startProxy(url, (_client, server) => (bytes) => {
  if (held.push({ server, bytes, dueAt: performance.now() + delayMs }) === 1) setImmediate(release);
});
process.once("disconnect", () => process.exit(0));
process.send(proxied);

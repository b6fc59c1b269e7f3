import { fork } from "node:child_process";
import { once } from "node:events";
import postgres from "./stores/postgres.js";

/** A way to the database with a longer round trip, for as long as this process lives, and what it really adds. */
export async function delayed(database, delayMs) {
  const proxy = fork(new URL("delay-process.js", import.meta.url));
  proxy.send({ url: database.url, delayMs });
  const [url] = await once(proxy, "message");
  const far = await postgres.connect(url);
  const addedMs = (await roundTripMs(far)) - (await roundTripMs(database));
  await far.close();
  return { url, addedMs };
}

async function roundTripMs(connection) {
  const times = [];
  while (times.length < 101) {
    const startedAt = performance.now();
    await connection.query("SELECT");
    times.push(performance.now() - startedAt);
  }
  return times.sort((a, b) => a - b)[50];
}

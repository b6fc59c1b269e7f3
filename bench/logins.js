// The application's foreground work, in a process of its own. Logins come at a steady rate however slow the earlier
// ones are, so a stall shows in every login that it delays.
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";

const [{ url, accounts, perSecond }] = await once(process, "message");
const pool = new pg.Pool({ connectionString: url, max: 20, idleTimeoutMillis: 0 });
const logins = [];
let failed = 0;
let startedAt;
let stopped = false;

async function login() {
  const at = performance.now();
  const id = 1 + Math.floor(Math.random() * accounts);
  try {
    await pool.query("SELECT password_hash FROM accounts WHERE id = $1", [id]);
    await pool.query("UPDATE accounts SET last_login = now() WHERE id = $1", [id]);
  } catch (error) {
    if (failed++ === 0) console.error(`A login failed: ${error.message}`);
  }
  if (at >= startedAt) logins.push({ second: Math.floor((at - startedAt) / 1000), ms: performance.now() - at });
}

await Promise.all(Array.from({ length: 1_000 }, login));
process.once("message", () => {
  stopped = true;
});
process.once("disconnect", () => process.exit(0));
process.send("ready");
startedAt = performance.now();
const underWay = [];
while (!stopped) {
  underWay.push(login());
  await sleep(Math.max(0, startedAt + (underWay.length * 1000) / perSecond - performance.now()));
}
await Promise.all(underWay);
process.send({ logins, failed });

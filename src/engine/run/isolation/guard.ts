import { once } from "node:events";
import { Worker as Thread } from "node:worker_threads";
import { FD, type LastWords } from "./protocol.js";

const CHECK_EVERY_MS = 50;

/** The child's whole group, so that programs which a handler started go too. */
const OWN_GROUP = process.platform === "win32" ? process.pid : -process.pid;

const SOURCE = String.raw`
const { Socket } = require("node:net");
const { parentPort, workerData: maxMemoryBytes } = require("node:worker_threads");
const lifeline = new Socket({ fd: ${FD.lifeline} });
const alarms = new Map();

const kill = () => process.kill(${OWN_GROUP}, "SIGKILL");
const die = (lastWords) => lifeline.write(JSON.stringify(lastWords) + "\n", kill);

lifeline.on("error", kill).on("close", kill).resume();
parentPort.on("message", ({ id, afterMs, lastWords }) => {
  if (lastWords) alarms.set(id, { at: performance.now() + afterMs, lastWords });
  else alarms.delete(id);
});
setInterval(() => {
  const bytes = maxMemoryBytes && process.memoryUsage.rss();
  if (bytes > maxMemoryBytes) die({ kind: "memory", bytes });
  for (const { at, lastWords } of alarms.values()) if (at <= performance.now()) die(lastWords);
}, ${CHECK_EVERY_MS});
`;

export function killOwnGroup(): void {
  process.kill(OWN_GROUP, "SIGKILL");
}

/**
 * Starts a thread that kills the child whatever its main loop does: with its worker, over its memory cap, or on an alarm.
 * An error in the thread is left unheard, and so ends the child: it must not run unguarded.
 */
export function startGuard(maxMemoryBytes: number | null) {
  const thread = new Thread(SOURCE, { eval: true, execArgv: [], workerData: maxMemoryBytes });
  let lastAlarm = 0;

  /** Returns the way to call it off. */
  function killAfter(afterMs: number, lastWords: LastWords): () => void {
    const id = ++lastAlarm;
    thread.postMessage({ id, afterMs, lastWords });
    return () => thread.postMessage({ id });
  }

  return { started: once(thread, "online"), killAfter };
}

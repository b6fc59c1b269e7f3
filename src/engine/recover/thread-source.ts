import type { ThreadAccess } from "./thread-access.js";

export interface ThreadData {
  access: ThreadAccess | null;
  /** Counters that the main loop raises: one as it turns, one with each renewal of its own. */
  pulse: Int32Array;
  /** `HardDeadlines.shared`, with a type for each entry. */
  deadlines: BigInt64Array;
  types: { name: string; hardTimeout: string }[];
  /** `process.hrtime` in milliseconds, minus the main thread's `performance.now()`. */
  clockOffset: number;
  tickMs: number;
  standInAfterMs: number;
  reportAfterMs: number;
  /** Null if the process must never be ended. `anywayMs` holds when no job's deadline is known. */
  exit: { graceMs: number; anywayMs: number } | null;
}

export type ThreadNews =
  /** Why the last renewal failed; null if it went through. */
  | { kind: "renewal"; fault: string | null }
  /** `since` is on the main thread's clock, and `running` is `jobs` in words. */
  | { kind: "blocked"; since: number; running: string; jobs: { id: string; name: string; step: string | null }[] };

export const PULSE = { turns: 0, renewals: 1 };

// Node announces a debugger as it exits, which would bury the line that says why.
const EXIT = 'process.on("exit", () => process.getBuiltinModule("fs").closeSync(2)); process.exit(1)';
const EXIT_ALLOWANCE_MS = 2_000;
const MOST_JOBS_NAMED = 10;

/**
 * The lease thread's program. It is text because a bundler leaves text alone: a file would be left behind, and a
 * function's source is rewritten to call helpers that the thread does not have.
 */
export function threadSource(access: ThreadAccess | null): string {
  return String.raw`
const { writeSync } = require("node:fs");
const { parentPort, workerData } = require("node:worker_threads");
const { access, pulse, deadlines, types, clockOffset, tickMs, standInAfterMs, reportAfterMs, exit } = workerData;
const query = ${access?.source ?? "null"};
const now = () => Number(process.hrtime.bigint()) / 1e6 - clockOffset;

let driver, lease, turns, renewals, renewing, block;
let tickedAt = now();
// Summed over all blocks since the last renewal: many short ones starve a renewal as one long one does.
let unrenewedMs = 0;

const ticker = setInterval(tick, tickMs);
parentPort.on("message", (message) => {
  lease = message;
  if (lease) return;
  clearInterval(ticker);
  parentPort.unref();
});

function tick() {
  if (!lease) return;
  // Time in which this thread did not run either is a frozen process, not a blocked loop.
  const passedMs = Math.min(now() - tickedAt, 2 * tickMs);
  tickedAt = now();
  if (renewals !== (renewals = Atomics.load(pulse, ${PULSE.renewals}))) unrenewedMs = 0;
  if (turns !== (turns = Atomics.load(pulse, ${PULSE.turns}))) {
    block = { since: now(), ms: 0, jobs: [], reported: false };
    return;
  }
  block.ms += passedMs;
  unrenewedMs += passedMs;
  // A renewal under way is about to bring the names of the jobs.
  if (!block.reported && block.ms >= reportAfterMs * (renewing ? 2 : 1)) report();
  if (exit && block.ms >= exit.graceMs) exitIfOverdue();
  if (access && !renewing && unrenewedMs >= standInAfterMs) renew(block);
}

async function renew(during) {
  renewing = true;
  try {
    const rows = await query((driver ??= loadDriver(access.driver)), access.options, lease.statements);
    during.jobs = rows.map(({ id, name, progress, started }) => {
      const position = JSON.parse(progress);
      return { id, name, step: position?.at >= Number(started) ? position.step : null };
    });
    during.fault = null;
    unrenewedMs = 0;
  } catch (error) {
    during.fault = error.message || error.code || String(error);
    unrenewedMs = standInAfterMs / 2;
  }
  renewing = false;
  if (during.told !== during.fault) parentPort.postMessage({ kind: "renewal", fault: (during.told = during.fault) });
}

function loadDriver({ path, text }) {
  if (path) return require(path);
  const module = { exports: {} };
  require("node:vm").compileFunction(text, ["module", "exports", "require"])(module, module.exports, require);
  return module.exports;
}

function running() {
  const names = block.jobs.length > 0
    ? block.jobs.map(({ id, name, step }) => name + " " + id + (step === null ? "" : ' at "' + step + '"'))
    : types.filter((_, index) => Atomics.load(deadlines, index) > 0).map((type) => type.name);
  const more = names.length > ${MOST_JOBS_NAMED} ? " and " + (names.length - ${MOST_JOBS_NAMED}) + " more" : "";
  return (names.slice(0, ${MOST_JOBS_NAMED}).join(", ") || "no job") + more;
}

function report() {
  block.reported = true;
  parentPort.postMessage({ kind: "blocked", since: block.since, running: running(), jobs: block.jobs });
  say("", block.fault === null ? "A thread keeps its lease alive." : "Its lease is not being renewed.");
}

function exitIfOverdue() {
  const late = types.find((_, index) => {
    const deadline = Atomics.load(deadlines, index);
    return deadline > 0 && deadline <= now();
  });
  if (!late && block.ms < exit.anywayMs) return;
  clearInterval(ticker);
  const passed = late ? "the hard timeout of " + late.name + " (" + late.hardTimeout + ")" : "every hard timeout";
  say(", past " + passed + ",", 'Exiting, to be restarted. With isolation: "process" only the job would be killed.');
  // Native code that blocks never lets the inspector in. The signal comes second because process 1 ignores its own.
  setTimeout(() => process.kill(process.pid, "SIGKILL"), ${EXIT_ALLOWANCE_MS});
  if (!process.features.inspector) return;
  const session = new (require("node:inspector").Session)();
  session.connectToMainThread();
  session.post("Runtime.evaluate", { expression: ${JSON.stringify(EXIT)} });
}

// Straight to the descriptor: a thread's process.stderr goes through the main loop.
function say(detail, consequence) {
  const lasted = "event loop blocked for " + Number((block.ms / 1000).toFixed(1)) + " s" + detail;
  try {
    writeSync(2, "jobwarden: " + lasted + " in worker " + lease.id + ", running " + running() + ". " + consequence + "\n");
  } catch {
    // Standard error is closed or full. The main loop logs the block too, if it turns again.
  }
}
`;
}

// Only Linux tells this of other processes. Elsewhere the answers are undefined.
import { readdirSync, readFileSync } from "node:fs";

const MICROS_PER_TICK = 10_000;

export function parentOf(pid) {
  return statOf(pid)?.parent;
}

/** The CPU time of a process and its children, whether they are running or have ended. */
export function treeCpuMicros(pid) {
  for (;;) {
    const root = statOf(pid);
    if (!root) return undefined;
    const all = readdirSync("/proc").flatMap((name) => (/^\d+$/.test(name) && statOf(name)) || []);
    const tree = [root, ...all.filter(({ parent }) => parent === pid)];
    // A child that is reaped during the scan would count twice, or not at all.
    if (statOf(pid).reaped !== root.reaped) continue;
    return tree.reduce((sum, { own, reaped }) => sum + own + reaped, 0) * MICROS_PER_TICK;
  }
}

function statOf(pid) {
  try {
    const text = readFileSync(`/proc/${pid}/stat`, "utf8");
    const fields = text.slice(text.lastIndexOf(")") + 2).split(" ");
    const [user, system, childUser, childSystem] = fields.slice(11, 15).map(Number);
    return { parent: Number(fields[1]), own: user + system, reaped: childUser + childSystem };
  } catch (error) {
    if (error.code === "ENOENT" || error.code === "ESRCH") return undefined;
    throw error;
  }
}

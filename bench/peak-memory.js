// Loaded with --import. Writes the process's peak resident bytes to descriptor 3 as it exits.
import { existsSync, readFileSync, writeSync } from "node:fs";
import { isMainThread } from "node:worker_threads";

const status = "/proc/self/status";

if (isMainThread) {
  process.once("exit", () => {
    // On Linux, maxRSS starts from the size of the process that spawned this one.
    const own = existsSync(status) && /VmHWM:\s*(\d+)/.exec(readFileSync(status, "utf8"))[1];
    writeSync(3, String(1024 * Number(own || process.resourceUsage().maxRSS)));
  });
}

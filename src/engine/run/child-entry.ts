import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { UsageError } from "../../base/errors.js";

/**
 * The program of an isolated job's process. It is run, never imported: it loads the config as the command line does.
 * This file lies two folders deep, as the bundle's parts do, so that one relative path serves both.
 */
export function childEntry(): string {
  // A bundle may have no URL, and would take a URL built from it for a file to copy.
  const path = import.meta.url && join(dirname(fileURLToPath(import.meta.url)), "../../cli/isolated.js");
  if (path && existsSync(path)) return path;
  throw new UsageError('isolation: "process" runs a file of the jobwarden package. Keep jobwarden out of the bundle.');
}

import { existsSync, statSync } from "node:fs";
import { dirname, relative, resolve } from "node:path";
import type { Jiti } from "jiti";
import { CONFIG_NAMES } from "../../app/project-folder.js";
import { UsageError } from "../../base/errors.js";
import { messageText } from "../../engine/job/classify/error-text.js";
import type { Config } from "../../index.js";
import * as library from "../../index.js";

/** The lookahead turns away a line without a position, which would otherwise be read again from each bracket. */
const FRAME = /^ +at (?=.*:\d+:\d+\)?$)(?:async )?(?:.*? \()?(?:file:\/\/)?(.+):(\d+):\d+\)?$/gm;

/** The path that was given, or that of the config in the current folder, if there is one. */
export function findConfig(given?: string): string | undefined {
  if (given === undefined) return CONFIG_NAMES.find((name) => existsSync(name));
  if (!existsSync(given)) throw new UsageError(`There is no config at ${given}. Check the path given to --config.`);
  if (statSync(given).isDirectory()) {
    throw new UsageError(`--config names the folder ${given}. Give the path of the config file.`);
  }
  return given;
}

export async function loadConfig(path: string): Promise<Config> {
  const exported = await importModule(path);
  if (typeof exported !== "object" || exported === null || Array.isArray(exported)) {
    throw new UsageError(`${path} exports no config. End it with: export default defineConfig({ jobs: [...] })`);
  }
  return exported;
}

async function importModule(path: string): Promise<unknown> {
  const { jiti, remark } = await createLoader(dirname(resolve(path)));
  try {
    const module = await jiti.import<{ default?: unknown }>(resolve(path));
    const namedOnly = ("__esModule" in module || Symbol.toStringTag in module) && !("default" in module);
    return namedOnly ? undefined : await (module.default ?? module);
  } catch (cause) {
    throw new UsageError(`${path} could not be loaded${placeOf(cause, path)}: ${reasonOf(cause)}${remark}`, { cause });
  }
}

/** The remark belongs after any failure to load. */
async function createLoader(folder: string): Promise<{ jiti: Jiti; remark: string }> {
  // Loaded on use: its compiler is the slowest part of a start, and most commands with --database need none.
  const { createJiti } = await import("jiti");
  const virtualModules = {
    // The config gets the copy of the library that runs it, also when the command is installed outside the project.
    jobwarden: library,
    // Next.js projects mark their database modules with it. Outside Next.js it is missing, or throws.
    "server-only": {},
  };
  try {
    return { jiti: createJiti(import.meta.url, { virtualModules, tsconfigPaths: folder }), remark: "" };
  } catch (error) {
    // In production, a tsconfig.json often extends a package that is not installed. Only an alias needs it.
    const remark = ` (Path aliases are off, because tsconfig.json cannot be read: ${reasonOf(error)})`;
    return { jiti: createJiti(import.meta.url, { virtualModules }), remark };
  }
}

function reasonOf(error: unknown): string {
  const [summary = ""] = messageText(error).split(/\nRequire stack:/);
  return summary.replaceAll(`${process.cwd()}/`, "").replace(/\s+/g, " ").trim();
}

/** The first line of the project's own code in the stack, since the stack itself is not shown. */
function placeOf(error: unknown, configPath: string): string {
  const folder = dirname(resolve(configPath));
  const stack = error instanceof Error ? (error.stack ?? "") : "";
  for (const [, file = "", line] of stack.matchAll(FRAME)) {
    if (file.startsWith(folder) && !file.includes("node_modules")) return ` (${relative(".", file)}, line ${line})`;
  }
  return "";
}

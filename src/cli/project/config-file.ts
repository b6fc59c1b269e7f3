import { existsSync, statSync } from "node:fs";
import { dirname, relative, resolve } from "node:path";
import { CONFIG_NAMES } from "../../app/project-folder.js";
import { UsageError } from "../../base/errors.js";
import { messageText } from "../../engine/job/classify/error-text.js";
import type { Config } from "../../index.js";
import { assetRemark, createLoader } from "./loader.js";

/** The lookahead turns away a line without a position, which would otherwise be read again from each bracket. */
const FRAME = /^ +at (?=.*:\d+:\d+\)?$)(?:async )?(?:.*? \()?(?:file:\/\/)?(.+):(\d+):\d+\)?$/gm;

/** The path that was given, or that of the config in the current folder, if there is one. */
export function findConfig(given?: string): string | undefined {
  if (given === undefined) return CONFIG_NAMES.find((name) => existsSync(name));
  if (!existsSync(given))
    throw new UsageError(`There is no config at ${given}. Check the path given to --config.`, {
      code: "config-not-loaded",
    });
  if (statSync(given).isDirectory()) {
    throw new UsageError(`--config names the folder ${given}. Give the path of the config file.`, {
      code: "config-not-loaded",
    });
  }
  return given;
}

export async function loadConfig(path: string): Promise<Config> {
  const exported = await importModule(path);
  if (typeof exported !== "object" || exported === null || Array.isArray(exported)) {
    throw new UsageError(`${path} exports no config. End it with: export default defineConfig({ jobs: [...] })`, {
      code: "config-not-loaded",
    });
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
    const reason = reasonOf(cause);
    const remarks = `${assetRemark(reason)}${remark && ` ${reasonOf(remark)}`}`;
    throw new UsageError(`${path} could not be loaded${placeOf(cause, path)}: ${reason}${remarks}`, {
      cause,
      code: "config-not-loaded",
    });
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

import { dirname, isAbsolute, join, sep } from "node:path";
import { fileURLToPath } from "node:url";

export const CONFIG_NAMES = ["ts", "mts", "js", "mjs", "cjs"].map((extension) => `jobwarden.config.${extension}`);

/** A symbol, so that it is no option and still survives `{ ...config }`. Null says that there is no file. */
const CONFIG_FILE = Symbol.for("jobwarden.configFile");

/** Not imported, because a host's file tracer would follow the calls, and pack the whole project with its .env. */
const fs = () => process.getBuiltinModule("node:fs");

/** Where a process's code lives, seen from its current folder. */
export interface Project {
  /** The folder of the config file, or else of the main script. */
  folder: string;
  configFile: string | null;
  /** Whether the current folder is one in which the project is run: `folder`, or above it within its package. */
  isCurrent: boolean;
}

export function withConfigFile<Config extends object>(config: Config, file: string | null): Config {
  return { ...config, [CONFIG_FILE]: file };
}

/** Notes the config file that is calling, unless a bundler has made it part of another file. */
export function noteCaller<Config>(config: Config): Config {
  const frames = String(new Error().stack).split("\n");
  const frame = frames.find((each) => each.includes("jobwarden.config."))?.trim();
  if (!frame || typeof config !== "object" || config === null) return config;
  // A frame is "at PLACE:1:2" or "at name (PLACE:1:2)".
  const place = frame.endsWith(")") ? frame.slice(frame.indexOf(" (") + 2) : frame.replace(/^at (async )?/, "");
  const file = CONFIG_NAMES.find((name) => place.includes(`${name}:`));
  if (file) Reflect.set(config, CONFIG_FILE, place.slice(0, place.lastIndexOf(file) + file.length));
  return config;
}

export function findConfigAbove(folder: string): string | undefined {
  return findAbove(folder, CONFIG_NAMES);
}

export function findProject(config: object, current: string, mainScript: string | undefined): Project {
  const noted = Reflect.get(config, CONFIG_FILE) as string | null | undefined;
  const script = noted === null ? undefined : ownFile(mainScript);
  const configFile =
    realFile(noted) ?? findConfigAbove(current) ?? (script && findConfigAbove(dirname(script))) ?? null;
  const anchor = configFile ?? script;
  if (anchor === undefined) return { folder: current, configFile, isCurrent: true };
  const own = CONFIG_NAMES.map((name) => join(current, name)).find(exists);
  // The config in the current folder may be a link to one that is kept elsewhere.
  if (own && realFile(own) === configFile) return { folder: current, configFile, isCurrent: true };
  const folder = dirname(anchor);
  // A compiled config is in a folder such as dist/, and is run from the package's own.
  const root = dirname(findAbove(folder, ["package.json", "node_modules"]) ?? anchor);
  const besideSource = configFile !== null && own !== undefined;
  const here = fs().realpathSync.native(current);
  const real = (path: string) => fs().realpathSync.native(path);
  return {
    folder,
    configFile,
    isCurrent: isWithin(real(folder), here) && (isWithin(here, real(root)) || besideSource),
  };
}

/** The text of a file. Empty if there is none, or if it is not this process's to read. */
export function readIfAllowed(path: string): string {
  try {
    // Without its zero bytes and its mark, the ASCII in a UTF-16 file reads as in any other.
    return fs()
      .readFileSync(path, "latin1")
      .replaceAll("\0", "")
      .replace(/^[\x80-\xff]+/, "");
  } catch (error) {
    if (/^(ENOENT|EISDIR|EACCES|EPERM)$/.test((error as NodeJS.ErrnoException).code ?? "")) return "";
    throw error;
  }
}

export function exists(path: string): boolean {
  return fs().existsSync(path);
}

/** The script of an installed tool, such as a test runner, says nothing about where the project is. */
function ownFile(path: string | undefined): string | undefined {
  const file = realFile(path);
  if (file === undefined || file.split(sep).includes("node_modules")) return undefined;
  // After "node ." the script is given as its folder.
  return fs().statSync(file).isDirectory() ? join(file, "package.json") : file;
}

function realFile(place: string | null | undefined): string | undefined {
  const path = place?.startsWith("file:") ? fileURLToPath(place) : place;
  return path && isAbsolute(path) && exists(path) ? fs().realpathSync.native(path) : undefined;
}

function findAbove(folder: string, names: readonly string[]): string | undefined {
  const found = names.map((name) => join(folder, name)).find(exists);
  return found ?? (dirname(folder) === folder ? undefined : findAbove(dirname(folder), names));
}

function isWithin(path: string, folder: string): boolean {
  return join(path, sep).startsWith(join(folder, sep));
}

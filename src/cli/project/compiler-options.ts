import { existsSync, readFileSync, statSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { messageOf } from "../../base/errors.js";

/** What loading needs of a tsconfig.json or jsconfig.json. All paths are absolute. */
export interface CompilerOptions {
  baseUrl?: string;
  paths?: Record<string, string[]>;
  /** The folder of the file that sets `paths`. They start there unless there is a `baseUrl`. */
  pathsFolder?: string;
  jsxImportSource?: string;
}

const STRING_OR_COMMENT = /("(?:[^"\\]|\\.)*")|\/\/[^\r\n]*|\/\*[\s\S]*?\*\//g;
const STRING_OR_LAST_COMMA = /("(?:[^"\\]|\\.)*")|,(?=\s*[}\]])/g;
const CONFIG_DIR = /^\$\{configDir\}/;

/** The nearest file, from this folder upwards. */
export function findCompilerConfig(folder: string): string | undefined {
  const found = ["tsconfig.json", "jsconfig.json"].map((name) => join(folder, name)).find(isFile);
  return found ?? (dirname(folder) === folder ? undefined : findCompilerConfig(dirname(folder)));
}

/** Takes what can be read, and gives the first thing that cannot as `fault`. `files` are all that it looked at. */
export function readCompilerOptions(first: string): { options: CompilerOptions; files: string[]; fault?: string } {
  const files: string[] = [];
  let fault: string | undefined;
  const rooted = (path: string) => path.replace(CONFIG_DIR, () => dirname(first));

  function orNothing(file: string, read: () => CompilerOptions): CompilerOptions {
    try {
      return read();
    } catch (error) {
      fault ??= `${file} cannot be read: ${messageOf(error)}`;
      return {};
    }
  }

  function read(file: string, within: string[]): CompilerOptions {
    if (within.includes(file)) throw new Error("it extends itself.");
    files.push(file);
    const written = objectOf(parseWithComments(file));
    const options: CompilerOptions = {};
    for (const parent of stringsOf(written.extends)) {
      const inherited = orNothing(file, () => {
        const found = findParent(parent, file);
        return orNothing(found, () => read(found, [...within, file]));
      });
      Object.assign(options, inherited);
    }
    const { baseUrl, paths, jsxImportSource } = objectOf(written.compilerOptions);
    if (typeof baseUrl === "string") options.baseUrl = resolve(dirname(file), rooted(baseUrl));
    if (typeof jsxImportSource === "string") options.jsxImportSource = jsxImportSource;
    if (paths !== undefined) {
      const entries = Object.entries(objectOf(paths)).map(([name, to]) => [name, stringsOf(to).map(rooted)] as const);
      Object.assign(options, { paths: Object.fromEntries(entries), pathsFolder: dirname(file) });
    }
    return options;
  }

  return { options: orNothing(first, () => read(first, [])), files, fault };
}

/** Where an import that is not a path may be, in TypeScript's order: an exact alias, or else the longest prefix. */
export function aliasTargets(id: string, { baseUrl, paths = {}, pathsFolder = "." }: CompilerOptions): string[] {
  const from = (targets: string[] = []) => targets.map((target) => resolve(baseUrl ?? pathsFolder, target));
  const underBase = baseUrl === undefined ? [] : [join(baseUrl, id)];
  if (Object.hasOwn(paths, id)) return [...from(paths[id]), ...underBase];
  const [best] = Object.entries(paths)
    .flatMap(([pattern, targets]) => {
      const [prefix = "", suffix] = pattern.split("*");
      if (suffix === undefined || !id.startsWith(prefix) || !id.slice(prefix.length).endsWith(suffix)) return [];
      const rest = id.slice(prefix.length, id.length - suffix.length);
      return [{ prefix, targets: targets.map((target) => target.replace("*", () => rest)) }];
    })
    .sort((a, b) => b.prefix.length - a.prefix.length);
  return [...from(best?.targets), ...underBase];
}

function findParent(name: string, child: string): string {
  if (name.startsWith(".") || isAbsolute(name)) {
    const path = resolve(dirname(child), name);
    const found = [path, `${path}.json`, join(path, "tsconfig.json")].find(isFile);
    if (found) return found;
  } else {
    const require = createRequire(child);
    for (const id of [name, `${name}.json`, `${name}/tsconfig.json`]) {
      const found = resolvedOrNot(require, id);
      if (found?.endsWith(".json")) return found;
    }
    // A package may name its file in package.json, or keep it out of its exports.
    for (const modules of require.resolve.paths(name) ?? []) {
      const path = join(modules, name);
      const manifest = join(path, "package.json");
      const named = isFile(manifest) ? stringsOf(objectOf(parseWithComments(manifest)).tsconfig) : [];
      const inside = [...named, "tsconfig.json"].map((file) => join(path, file));
      const found = [path, `${path}.json`, ...inside].find(isFile);
      if (found) return found;
    }
  }
  throw new Error(`it extends "${name}", which is not there.`);
}

function resolvedOrNot(require: NodeJS.Require, id: string): string | undefined {
  try {
    return require.resolve(id);
  } catch {
    // The caller tries other names, and says so if none is found.
    return undefined;
  }
}

/** Windows PowerShell writes UTF-16, and TypeScript accepts that, comments, trailing commas and an empty file. */
function parseWithComments(file: string): unknown {
  const bytes = readFileSync(file);
  const text = new TextDecoder(bytes[0] === 0xff && bytes[1] === 0xfe ? "utf-16le" : "utf-8").decode(bytes);
  return JSON.parse(text.replace(STRING_OR_COMMENT, "$1").replace(STRING_OR_LAST_COMMA, "$1").trim() || "{}");
}

function objectOf(value: unknown): Record<string, unknown> {
  return typeof value === "object" && value !== null ? { ...value } : {};
}

function stringsOf(value: unknown): string[] {
  return [value].flat().filter((each) => typeof each === "string");
}

function isFile(path: string): boolean {
  return existsSync(path) && statSync(path).isFile();
}

import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { messageOf } from "../../base/errors.js";

/** What loading needs of a tsconfig.json or jsconfig.json. */
export interface CompilerOptions {
  /** Where an import that is not a path may be, in TypeScript's order. */
  aliasTargets(id: string): string[];
  jsxImportSource?: string | undefined;
  /** Why the file cannot be read. */
  fault?: string;
}

/** The nearest file, from this folder upwards. */
export function findCompilerConfig(folder: string): string | undefined {
  const found = ["tsconfig.json", "jsconfig.json"].map((name) => join(folder, name)).find(existsSync);
  return found ?? (dirname(folder) === folder ? undefined : findCompilerConfig(dirname(folder)));
}

export async function readCompilerOptions(folder: string): Promise<CompilerOptions> {
  const path = findCompilerConfig(folder);
  if (path === undefined) return { aliasTargets: () => [] };
  const { createPathsMatcher, parseTsconfig } = await import("get-tsconfig");
  try {
    const config = parseTsconfig(path);
    const aliasTargets = createPathsMatcher({ path, config }) ?? (() => []);
    return { aliasTargets, jsxImportSource: config.compilerOptions?.jsxImportSource };
  } catch (error) {
    return { aliasTargets: () => [], fault: `${path} cannot be read: ${messageOf(error)}` };
  }
}

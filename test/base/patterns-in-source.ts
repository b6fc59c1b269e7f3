import { readdirSync, readFileSync } from "node:fs";
import { join, sep } from "node:path";
import { fileURLToPath } from "node:url";
import ts from "typescript";
import { vi } from "vitest";

export interface Pattern {
  /** Within src/. */
  file: string;
  line: number;
  source: string;
  flags: string;
}

/** For each file that builds a pattern only when it is called, a call that makes it do so. */
export type Calls = Record<string, () => unknown>;

const sourceDir = fileURLToPath(new URL("../../src", import.meta.url));

/** Every regular expression in src/: the literals, and what each call of `RegExp` really builds. */
export async function findPatterns(calls: Calls): Promise<Pattern[]> {
  const files = readdirSync(sourceDir, { recursive: true, encoding: "utf8" })
    .filter((file) => file.endsWith(".ts") && !file.endsWith(".generated.ts"))
    .map((file) => file.replaceAll(sep, "/"));
  const patterns: Pattern[] = [];
  for (const file of files.sort()) {
    const { literals, buildingLines } = parse(file);
    const built = buildingLines.length > 0 ? await watchBuilding(file, calls[file]) : [];
    const unseen = buildingLines.find((line) => !built.some((pattern) => pattern.line === line));
    if (unseen) throw new Error(`src/${file}:${unseen} builds no pattern as it loads. Give a call that reaches it.`);
    patterns.push(...literals, ...built);
  }
  return patterns;
}

function parse(file: string) {
  const tree = ts.createSourceFile(file, readFileSync(join(sourceDir, file), "utf8"), ts.ScriptTarget.Latest);
  const lineOf = (node: ts.Node) => tree.getLineAndCharacterOfPosition(node.getStart(tree)).line + 1;
  const literals: Pattern[] = [];
  const buildingLines: number[] = [];
  const visit = (node: ts.Node): void => {
    if (ts.isRegularExpressionLiteral(node)) {
      const end = node.text.lastIndexOf("/");
      literals.push({ file, line: lineOf(node), source: node.text.slice(1, end), flags: node.text.slice(end + 1) });
    } else if (ts.isNewExpression(node) || ts.isCallExpression(node)) {
      if (ts.isIdentifier(node.expression) && node.expression.text === "RegExp") buildingLines.push(lineOf(node));
    }
    ts.forEachChild(node, visit);
  };
  visit(tree);
  return { literals, buildingLines };
}

async function watchBuilding(file: string, call: (() => unknown) | undefined): Promise<Pattern[]> {
  const built: Pattern[] = [];
  const watched = new Proxy(RegExp, {
    construct(original, args) {
      const pattern: RegExp = Reflect.construct(original, args);
      const caller = new Error().stack?.split("\n")[2]?.replaceAll(sep, "/") ?? "";
      const line = caller.includes(`/src/${file}`) && /:(\d+):\d+\)?$/.exec(caller)?.[1];
      if (line) built.push({ file, line: Number(line), source: pattern.source, flags: pattern.flags });
      return pattern;
    },
  });
  vi.stubGlobal("RegExp", watched);
  try {
    // The query makes the file run again, though another test has loaded it.
    await import(`${join(sourceDir, file)}?patterns`);
    call?.();
  } finally {
    vi.unstubAllGlobals();
  }
  return built;
}

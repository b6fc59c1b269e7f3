import { join, posix, relative } from "node:path";
import { createJiti } from "jiti";
import ts from "typescript";
import { projectDir } from "../dependencies.js";

const root = projectDir.replaceAll("\\", "/");
const PRELUDE = posix.join(root, "scripts/docs/prelude.d.ts");

/** Where a block that is only part of an object goes, by the word after "```ts". */
const surroundings = new Map([
  ["", ["", ""]],
  ["config", ["defineConfig({", "});"]],
  ["alerts", ["defineConfig({ alerts: {", "} });"]],
  ["queue", ["defineConfig({ queues: { any: {", "} } });"]],
  ["job", ['defineJob<typeof input>({ name: "any",', "});"]],
]);

/** A block that shows its import from jobwarden must show all of it. Any other gets this one. */
const USUAL_IMPORT =
  'import { assertOk, createWarden, defineConfig, defineJob, email, PermanentError, QueueFullError, TransientError } from "jobwarden";';

/** Compiles every block against src/, each as a module of its own, and gives the faults by page and line. */
export async function checkSnippets(pages) {
  const starter = await starterFiles();
  const files = new Map();
  const faults = [];
  for (const { path, snippets } of pages) {
    // Each page is a project of its own, in memory, in which `jobwarden init` has run.
    const folder = posix.join(root, `${path}.project`);
    for (const [name, text] of starter) files.set(posix.join(folder, name), { folder, text });
    for (const { line, part, code } of snippets) {
      if (!surroundings.has(part)) {
        const known = [...surroundings.keys()].filter(Boolean).join(", ");
        faults.push({ path, line: line - 1, message: `"${part}" is unknown. The word after ts is one of: ${known}.` });
        continue;
      }
      if (/@ts-\w/.test(code)) faults.push({ path, line, message: "A snippet may not switch the compiler off." });
      const [before, after] = surroundings.get(part);
      const text = `${code.includes('from "jobwarden";') ? "" : USUAL_IMPORT}${before}\n${code}${after}`;
      const named = posix.join(folder, /^\/\/ (\S+\.ts)\n/.exec(code)?.[1] ?? `line-${line}.ts`);
      const name = files.get(named)?.path ? posix.join(posix.dirname(named), `line-${line}.ts`) : named;
      // The text has one line before the block's first.
      files.set(name, { folder, text, path, firstLine: line - 1 });
    }
  }
  const checked = [...files].filter(([, file]) => file.path).map(([name]) => name);
  const program = compile([PRELUDE, ...checked], files);
  for (const name of program.getRootFileNames()) {
    const source = program.getSourceFile(name);
    const { path = relative(root, name), firstLine = 1 } = files.get(name) ?? {};
    for (const { start, message } of faultsOf(program, source)) {
      faults.push({ path, line: firstLine + source.getLineAndCharacterOfPosition(start).line, message });
    }
  }
  return faults;
}

async function starterFiles() {
  const starter = await createJiti(import.meta.url).import("../../src/cli/project/starter.ts");
  return [
    [starter.CONFIG_PATH, starter.starterConfig(false)],
    [starter.JOB_PATH, starter.starterJob(true)],
  ];
}

function compile(rootNames, files) {
  const examples = join(root, "examples");
  const { config } = ts.readConfigFile(join(examples, "tsconfig.json"), ts.sys.readFile);
  const { options } = ts.parseJsonConfigFileContent(config, ts.sys, examples);
  // Only the files that are asked about get checked, and the prelude has to be one of them.
  Object.assign(options, { skipLibCheck: false, noUncheckedSideEffectImports: false });
  const host = ts.createCompilerHost(options, true);
  const cache = ts.createModuleResolutionCache(root, host.getCanonicalFileName, options);
  host.readFile = (name) => files.get(name)?.text ?? ts.sys.readFile(name);
  host.resolveModuleNameLiterals = (literals, from, _reference, _options, source) =>
    literals.map((literal) => {
      const own = files.has(from) && ownModule(literal.text, from, files);
      if (own) return { resolvedModule: { resolvedFileName: own, extension: ".ts" } };
      const mode = ts.getModeForUsageLocation(source, literal, options);
      return ts.resolveModuleName(literal.text, from, options, host, cache, undefined, mode);
    });
  return ts.createProgram({ rootNames, options, host });
}

/** Another file of the same page, by a relative path or by the alias "@/". */
function ownModule(specifier, from, files) {
  if (!/^(\.|@\/)/.test(specifier)) return undefined;
  const base = specifier.startsWith("@/") ? files.get(from).folder : posix.dirname(from);
  const name = `${posix.join(base, specifier.replace(/^@\/|\.js$/g, ""))}.ts`;
  return files.has(name) ? name : undefined;
}

function faultsOf(program, source) {
  const errors = [...program.getSyntacticDiagnostics(source), ...program.getSemanticDiagnostics(source)];
  if (errors.length > 0) {
    return errors.map(({ start, messageText }) => ({
      start,
      message: ts.flattenDiagnosticMessageText(messageText, "\n  "),
    }));
  }
  // A value of type any would let every use of it pass.
  const checker = program.getTypeChecker();
  const untyped = [];
  const visit = (node) => {
    if (ts.isImportDeclaration(node) || ts.isImportTypeNode(node) || ts.isQualifiedName(node)) return;
    const isValue = ts.isIdentifier(node) || ts.isCallExpression(node) || ts.isAwaitExpression(node);
    const isAny =
      isValue && !ts.isModuleDeclaration(node.parent) && checker.getTypeAtLocation(node).flags & ts.TypeFlags.Any;
    if (isAny || node.kind === ts.SyntaxKind.AnyKeyword) {
      untyped.push({ start: node.getStart(), message: `"${node.getText()}" has the type any.` });
    } else ts.forEachChild(node, visit);
  };
  visit(source);
  return untyped;
}

import { copyFileSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

/** Lays the package out as it is published. Types are not checked: a type error must not stop unrelated tests. */
export async function buildPackage(projectDir: string, packageDir: string) {
  // Loaded late, so that the compiler's start overlaps with PostgreSQL's.
  const { default: ts } = await import("typescript");
  const compilerOptions = { target: ts.ScriptTarget.ES2023, module: ts.ModuleKind.ESNext, verbatimModuleSyntax: true };
  const sourceDir = join(projectDir, "src");
  copyFileSync(join(projectDir, "package.json"), join(packageDir, "package.json"));
  for (const fileName of readdirSync(sourceDir, { recursive: true, encoding: "utf8" })) {
    if (!fileName.endsWith(".ts") || fileName.endsWith(".d.ts")) continue;
    const source = readFileSync(join(sourceDir, fileName), "utf8");
    const target = join(packageDir, "dist", fileName.replace(/\.ts$/, ".js"));
    mkdirSync(dirname(target), { recursive: true });
    writeFileSync(target, ts.transpileModule(source, { fileName, compilerOptions }).outputText);
  }
}

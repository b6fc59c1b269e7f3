import { chmodSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { bundle, bundleCommonJs, libraryEntries } from "./bundle.js";
import { ensureDependencies, isOwnInstall, projectDir } from "./dependencies.js";
import { generateSources } from "./generated.js";
import { runSetUp } from "./programs.js";

const dist = join(projectDir, "dist");

if (!isOwnInstall) {
  ensureDependencies();
  await generateSources();
  // The compiler leaves the output of deleted sources behind, and it would be packed.
  rmSync(dist, { recursive: true, force: true });
  await bundle(dist);
  await bundleCommonJs(join(dist, "cjs"));
  writeTypes();
  chmodSync(join(dist, "cli/main.js"), 0o755);
}

/** Declared once, as CommonJS: an ES module can import that under every setting of TypeScript, but not the reverse. */
function writeTypes() {
  const flags = ["--emitDeclarationOnly", "--noCheck", "--outDir", "dist/cjs"];
  runSetUp(process.execPath, ["node_modules/typescript/bin/tsc", ...flags], { cwd: projectDir });
  rmSync(join(dist, "cjs/cli"), { recursive: true });
  for (const entry of libraryEntries) {
    const up = "../".repeat(entry.split("/").length - 1) || "./";
    writeFileSync(join(dist, `${entry}.d.ts`), `export * from "${up}cjs/${entry}.js";\n`);
  }
}

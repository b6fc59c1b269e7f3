import { chmodSync, rmSync } from "node:fs";
import { join } from "node:path";
import { bundle } from "./bundle.js";
import { ensureDependencies, isOwnInstall, projectDir } from "./dependencies.js";
import { buildPage } from "./page.js";
import { runSetUp } from "./programs.js";

if (!isOwnInstall) {
  ensureDependencies();
  await buildPage();
  // The compiler leaves the output of deleted sources behind, and it would be packed.
  rmSync(join(projectDir, "dist"), { recursive: true, force: true });
  runSetUp(process.execPath, ["node_modules/typescript/bin/tsc", "--emitDeclarationOnly"], { cwd: projectDir });
  await bundle(join(projectDir, "dist"));
  chmodSync(join(projectDir, "dist/cli/main.js"), 0o755);
}

import { chmodSync, rmSync } from "node:fs";
import { join } from "node:path";
import { ensureDependencies, isOwnInstall, projectDir } from "./dependencies.js";
import { buildPage } from "./page.js";
import { runSetUp } from "./programs.js";

if (!isOwnInstall) {
  ensureDependencies();
  await buildPage();
  // The compiler leaves the output of deleted sources behind, and it would be packed.
  rmSync(join(projectDir, "dist"), { recursive: true, force: true });
  runSetUp(process.execPath, ["node_modules/typescript/bin/tsc"], { cwd: projectDir });
  chmodSync(join(projectDir, "dist/cli/main.js"), 0o755);
}

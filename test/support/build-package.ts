import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { bundle } from "../../scripts/bundle.js";

/** Lays the package out as it is published. Types are not checked: a type error must not stop unrelated tests. */
export async function buildPackage(projectDir: string, packageDir: string) {
  copyFileSync(join(projectDir, "package.json"), join(packageDir, "package.json"));
  await bundle(join(packageDir, "dist"));
}

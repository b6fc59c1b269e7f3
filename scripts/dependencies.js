import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { runSetUp } from "./programs.js";

export const projectDir = fileURLToPath(new URL("..", import.meta.url));

/** True inside the install that `ensureDependencies` starts, where npm runs the `prepare` script unasked. */
export const isOwnInstall = process.env.JOBWARDEN_INSTALLING === "1";

export function ensureDependencies(packageDir = projectDir) {
  if (areInstalled(packageDir)) return;
  console.error(`Installing the dependencies of ${packageDir}. A native module may compile for a few minutes.`);
  // `npm ci` empties node_modules first, which would compile the SQLite driver again for one missing package.
  const command = existsSync(join(packageDir, "node_modules")) ? ["install", "--no-save"] : ["ci"];
  // An outer npm command passes its flags down through the environment.
  const overrides = ["--include=dev", "--include=optional", "--dry-run=false", "--global=false"];
  runSetUp("npm", [...command, ...overrides, "--no-audit", "--no-fund"], {
    cwd: packageDir,
    env: { ...process.env, JOBWARDEN_INSTALLING: "1" },
  });
}

function areInstalled(packageDir) {
  const read = (...path) => JSON.parse(readFileSync(join(packageDir, ...path), "utf8"));
  const { dependencies, devDependencies } = read("package.json");
  const locked = read("package-lock.json").packages;
  return Object.keys({ ...dependencies, ...devDependencies }).every((name) => {
    const folder = `node_modules/${name}`;
    if (!existsSync(join(packageDir, folder, "package.json"))) return false;
    return read(folder, "package.json").version === locked[folder]?.version;
  });
}

import { execFile } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { packageDir } from "../support/processes.js";

const builtSqlite = fileURLToPath(new URL("../../node_modules/better-sqlite3", import.meta.url));

/** Packs the built package and installs the file into `folder`/app, as a user would. Gives that folder. */
export async function installPacked(folder: string): Promise<string> {
  const [staged, app] = [join(folder, "package"), join(folder, "app")];
  cpSync(join(packageDir, "dist"), join(staged, "dist"), { recursive: true });
  // npm 10 runs `prepare` when it packs, even with --ignore-scripts, and the package is built already.
  const { scripts: _, ...manifest } = JSON.parse(readFileSync(join(packageDir, "package.json"), "utf8"));
  writeFileSync(join(staged, "package.json"), JSON.stringify(manifest));
  const [{ filename }] = JSON.parse(await npm(staged, "pack", "--json"));

  mkdirSync(app);
  writeFileSync(join(app, "package.json"), "{}");
  const quickly = ["--omit=optional", "--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund"];
  await npm(app, "install", join(staged, filename), ...quickly);
  // The SQLite driver compiles for minutes where no binary can be had, so the repository's own stands in.
  symlinkSync(builtSqlite, join(app, "node_modules/better-sqlite3"));
  return app;
}

async function npm(cwd: string, ...args: string[]): Promise<string> {
  return (await promisify(execFile)("npm", [...args, "--prefix", cwd], { cwd })).stdout;
}

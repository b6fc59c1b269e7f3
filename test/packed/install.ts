import { cpSync, existsSync, mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import type { TestProject } from "vitest/node";
import { builtSqlite, repository, run } from "./run.js";

declare module "vitest" {
  interface ProvidedContext {
    packedFile: string;
    gitUrl: string;
    app: string;
  }
}

/** Publishes the working tree as a packed file and as a git repository, and installs the file as a user would. */
export default async function setUp(project: TestProject) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "jobwarden-packed-")));
  // On Ctrl-C vitest exits without running a teardown.
  process.once("exit", () => rmSync(folder, { recursive: true, force: true, maxRetries: 3 }));
  const [clone, app] = [join(folder, "clone"), join(folder, "app")];

  const [packedFile] = await Promise.all([commitCopy(clone).then(() => pack(clone)), installTools(app)]);
  await run("npm", ["install", packedFile, "zod"], app);
  symlinkSync(builtSqlite, join(app, "node_modules/better-sqlite3"));

  project.provide("packedFile", packedFile);
  project.provide("gitUrl", `git+${pathToFileURL(clone)}`);
  project.provide("app", app);
}

async function commitCopy(clone: string): Promise<void> {
  const files = await run("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"], repository);
  for (const file of files.split("\0")) {
    if (file && existsSync(join(repository, file))) cpSync(join(repository, file), join(clone, file));
  }
  const settings = ["user.name=Test", "user.email=test@localhost", "commit.gpgsign=false"].flatMap((each) => [
    "-c",
    each,
  ]);
  await run("git", ["init"], clone);
  await run("git", ["add", "."], clone);
  await run("git", [...settings, "commit", "--message", "Copy the working tree"], clone);
}

async function pack(clone: string): Promise<string> {
  symlinkSync(join(repository, "node_modules"), join(clone, "node_modules"));
  const name = await run("npm", ["pack"], clone);
  return join(clone, name.trim().split("\n").at(-1) ?? "");
}

async function installTools(app: string): Promise<void> {
  mkdirSync(app);
  for (const file of ["package.json", "package-lock.json"]) cpSync(new URL(file, import.meta.url), join(app, file));
  await run("npm", ["ci", "--ignore-scripts"], app);
}

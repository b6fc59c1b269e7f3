// Runs the test suite in other surroundings than the machine's own, one after the other.
import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { parseArgs } from "node:util";
import { ensureDependencies, projectDir } from "./dependencies.js";
import { isOnPath, runSetUp } from "./programs.js";
import { installTestPrograms } from "./system-packages.js";

/** Its npm package holds binaries for Node 22 and later, so nothing is compiled. */
const SQLITE_DRIVER = "better-sqlite3@13.2.0";
const home = join(projectDir, ".surroundings");

const surroundings = {
  pgbouncer: () => ({ node: process.execPath, cwd: projectDir, env: { TEST_THROUGH_PGBOUNCER: "1" } }),
  "pg14-node22": () => withVersions(14, 22),
  "pg18-node24": () => withVersions(18, 24),
};

const { names, paths } = readArguments();
ensureDependencies();
installTestPrograms();
const outcomes = names.map((name) => [name, runIn(name)]);
console.log();
for (const [name, outcome] of outcomes) console.log(`${name}: ${outcome}`);
process.exitCode = outcomes.every(([, outcome]) => outcome === "passed") ? 0 : 1;

function readArguments() {
  const all = Object.keys(surroundings);
  try {
    const options = { only: { type: "string", multiple: true, default: all } };
    const { values, positionals } = parseArgs({ options, allowPositionals: true });
    const unknown = values.only.find((name) => !all.includes(name));
    if (unknown !== undefined) throw new Error(`No surroundings are named "${unknown}".`);
    return { names: values.only, paths: positionals };
  } catch (error) {
    console.error(`${error.message}\nUsage: npm run test:surroundings -- [--only ${all.join("|")}] [PATH…]`);
    process.exit(2);
  }
}

function runIn(name) {
  console.log(`\n== ${name}`);
  try {
    const { node, cwd, env } = surroundings[name]();
    const args = ["node_modules/vitest/vitest.mjs", "run", ...paths];
    const { error, status } = spawnSync(node, args, { cwd, env: { ...process.env, ...env }, stdio: "inherit" });
    if (error) throw error;
    return status === 0 ? "passed" : "FAILED";
  } catch (error) {
    return `NOT RUN. ${error.message}`;
  }
}

function withVersions(postgres, node) {
  const folder = join(home, `pg${postgres}-node${node}`);
  const programs = installOnce(join(folder, "programs"), (prefix) => {
    if (!isOnPath("micromamba")) {
      throw new Error(
        `It needs micromamba on PATH, to install PostgreSQL ${postgres} and Node ${node} from conda-forge.`,
      );
    }
    const packages = ["--override-channels", "--channel", "conda-forge", `postgresql=${postgres}`, `nodejs=${node}`];
    runSetUp("micromamba", ["create", "--yes", "--quiet", "--prefix", prefix, ...packages]);
  });
  const bin = join(programs, "bin");
  const versionOf = (program) => execFileSync(join(bin, program), ["--version"], { encoding: "utf8" }).trim();
  console.log(`${versionOf("postgres")}, Node ${versionOf("node")}, ${SQLITE_DRIVER}`);
  return {
    node: join(bin, "node"),
    cwd: copyProject(join(folder, "project")),
    // The suite starts the first PostgreSQL on PATH, unless it is given a server.
    env: { PATH: `${bin}${delimiter}${process.env.PATH}`, TEST_DATABASE_URL: undefined },
  };
}

/** The project's own SQLite driver is built for one Node. A copy of the project gets another, and links to the rest. */
function copyProject(copy) {
  const driver = installOnce(join(home, SQLITE_DRIVER), (prefix) => {
    // npm would warn that the driver does not fit the Node that installs it.
    const quietly = ["--no-audit", "--no-fund", "--loglevel=error"];
    runSetUp("npm", ["install", "--prefix", prefix, "--ignore-scripts", ...quietly, SQLITE_DRIVER]);
  });
  rmSync(copy, { recursive: true, force: true });
  const unignored = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
  for (const file of execFileSync("git", unignored, { cwd: projectDir, encoding: "utf8" }).split("\0")) {
    if (file && existsSync(join(projectDir, file))) cpSync(join(projectDir, file), join(copy, file));
  }
  mkdirSync(join(copy, "node_modules"));
  for (const name of readdirSync(join(projectDir, "node_modules"))) {
    if (name.startsWith(".") && name !== ".bin") continue;
    const from = name === "better-sqlite3" ? driver : projectDir;
    symlinkSync(join(from, "node_modules", name), join(copy, "node_modules", name));
  }
  return copy;
}

/** An installation that was interrupted starts again. */
function installOnce(folder, install) {
  const mark = join(folder, ".installed");
  if (existsSync(mark)) return folder;
  rmSync(folder, { recursive: true, force: true });
  install(folder);
  writeFileSync(mark, "");
  return folder;
}

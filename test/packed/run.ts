import { execFile } from "node:child_process";
import { devNull } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const repository = fileURLToPath(new URL("../..", import.meta.url));

/** The SQLite driver compiles for minutes where no binary can be had, so the repository's own stands in. */
export const builtSqlite = join(repository, "node_modules/better-sqlite3");

/** What npm and vitest have set for this run, and a developer's own settings. */
const OURS = /^(npm_(config_local_prefix|package_.*|lifecycle_.*)|NODE_ENV|NODE_PATH|VITEST.*|JOBWARDEN_.*|ALERT_URL)$/;

/** A user's shell, on a machine that can neither compile nor download a native module. */
export const userEnv = {
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !OURS.test(name))),
  npm_config_build_from_source: "true",
  npm_config_nodedir: devNull,
  CC: "false",
  CXX: "false",
  npm_config_prefer_offline: "true",
  npm_config_audit: "false",
  npm_config_fund: "false",
  npm_config_update_notifier: "false",
  NEXT_TELEMETRY_DISABLED: "1",
  NO_COLOR: "1",
};

/** Gives the standard output of a program that ends well, and fails with all the output of one that does not. */
export function run(program: string, args: string[], cwd: string, env: NodeJS.ProcessEnv = {}): Promise<string> {
  return new Promise((resolve, reject) => {
    const options = { cwd, env: { ...userEnv, ...env }, maxBuffer: 2 ** 26, timeout: 500_000 };
    execFile(program, args, options, (error, stdout) =>
      error ? reject(new Error(`${error.message}\n${stdout}`)) : resolve(stdout),
    );
  });
}

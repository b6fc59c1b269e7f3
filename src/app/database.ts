import { join, resolve } from "node:path";
import { UsageError } from "../base/errors.js";
import { DEFAULT_SCHEMA } from "../db/schema-name.js";
import { parseTarget, type Target } from "../db/target.js";
import { exists, findProject, type Project, readIfAllowed } from "./project-folder.js";

const VARIABLE = "JOBWARDEN_DATABASE_URL";
const SCHEMA_VARIABLE = "JOBWARDEN_SCHEMA";
const DEFAULT_DATABASE = "sqlite:./jobwarden.db";
const DATABASE_LINE =
  /^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*[=:][ \t]*["'`]?((?:postgres(?:ql)?:|sqlite:|\$)[^\s"'`]*)/gim;

/**
 * The database that a config means. A relative SQLite path, as the default is, can mean another file in each process. So
 * it is refused wherever there is a sign that the project's other processes use another database.
 */
export function readDatabase(config: { database?: unknown; schema?: unknown }, env: NodeJS.ProcessEnv): Target {
  const named = config.database || env[VARIABLE];
  if (!named && !allowsDefaultDatabase(env)) {
    throw new UsageError(
      `No database is set, and with NODE_ENV=${env.NODE_ENV} there is no fallback to a local file that no worker may read. ` +
        `Set \`database\` in the config, or ${VARIABLE}.`,
      { code: "not-set" },
    );
  }
  const target = parseTarget(named || DEFAULT_DATABASE, ...namedSchema(config, env));
  if (target.dialect !== "sqlite" || target.relative === undefined) return target;
  const project = findProject(config, process.cwd(), process.argv[1]);
  requireProjectFolder(target.path, target.relative, project);
  if (config.database || !env[VARIABLE]) requireLoadedVariables(target.path, config, project, env);
  return target;
}

/** The name, and where it is from. The default is production's as a rule, so a variable that is not set must not lead there. */
function namedSchema(config: { schema?: unknown }, env: NodeJS.ProcessEnv): [name: unknown, what: string] {
  if (config.schema !== undefined) return [config.schema, "schema"];
  if (env[SCHEMA_VARIABLE] !== undefined) return [env[SCHEMA_VARIABLE], SCHEMA_VARIABLE];
  if (!("schema" in config)) return [DEFAULT_SCHEMA, "schema"];
  throw new UsageError(
    "schema is in the config and has no value, as when a variable is not set. The default may hold production's jobs, " +
      `so it is not used. Set the variable, or write \`?? "${DEFAULT_SCHEMA}"\` after it.`,
  );
}

export function allowsDefaultDatabase({ NODE_ENV }: NodeJS.ProcessEnv): boolean {
  return !NODE_ENV || NODE_ENV === "development" || NODE_ENV === "test";
}

/** Those that Next.js and Vite load. The command line loads only the first two, so it too can miss a setting. */
function envFiles({ NODE_ENV }: NodeJS.ProcessEnv): string[] {
  const mode = NODE_ENV || "development";
  return [".env.local", ".env", `.env.${mode}.local`, `.env.${mode}`];
}

function requireProjectFolder(path: string, relative: string, { folder, isCurrent }: Project): void {
  const own = resolve(folder, relative);
  if (isCurrent && (own === path || !exists(own))) return;
  throw new UsageError(
    `The database "sqlite:${relative}" is a relative path, and this process runs outside its project's folder, so it ` +
      `would use ${path}, where no worker may look. Start it in ${folder}, or give an absolute path in ${VARIABLE} or ` +
      "the config's `database`.",
  );
}

/** Refuses when a .env file names a database that the config would have used, had the file been loaded. */
function requireLoadedVariables(
  path: string,
  config: { database?: unknown },
  project: Project,
  env: NodeJS.ProcessEnv,
) {
  const readByConfig = new Set(
    project.configFile ? readIfAllowed(project.configFile).match(/(?<=\benv(?:\.|\[["']))\w+/g) : [],
  );
  // `database: settings.anyName` leaves the option there with no value, and then any variable may be the one.
  const matters = (name: string) =>
    readByConfig.has(name) || (!config.database && (name === VARIABLE || "database" in config));
  for (const folder of new Set([project.folder, process.cwd()])) {
    for (const file of envFiles(env).map((name) => join(folder, name))) {
      for (const [, name = "", url = ""] of readIfAllowed(file).matchAll(DATABASE_LINE)) {
        // "$OTHER" stands for a database only in our own variable.
        if (env[name] || !matters(name) || (url.startsWith("$") && name !== VARIABLE)) continue;
        if (url.startsWith("sqlite:") && resolve(url.slice("sqlite:".length)) === path) continue;
        throw new UsageError(
          `${file} sets ${name}, but this process has not loaded it and would use ${path}, where no worker may look. ` +
            "Load the file before the config, as with node --env-file, or set the variable.",
        );
      }
    }
  }
}

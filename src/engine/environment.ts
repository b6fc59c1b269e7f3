import { brand, UsageError } from "../base/errors.js";
import { readName } from "../base/options.js";
import { command } from "../base/phrases.js";
import { sql } from "../db/sql.js";
import { first, run, type Work } from "../db/work.js";
import type { Settings } from "./settings.js";

/** The database belongs to another environment than this process. Nothing was written. */
export class OtherEnvironmentError extends UsageError {
  static {
    brand(OtherEnvironmentError, "OtherEnvironmentError");
  }
  /** The sentence that names both environments. */
  readonly problem: string;

  /** `refused` is a sentence about what did not happen. */
  constructor(refused: string, database: string, own: string) {
    const { problem, fix } = describeOtherEnvironment(database, own);
    super(`${refused} ${problem} ${fix}`, { code: "other-environment" });
    this.problem = problem;
  }
}

export function describeOtherEnvironment(database: string, own: string): { problem: string; fix: string } {
  return {
    problem: `The database belongs to the environment "${database}", and this process to "${own}".`,
    fix:
      `Give "${own}" a database of its own. If this process is part of "${database}", set \`environment\` in its config. ` +
      `If the database has moved for good, run ${command("hand-over", own)}.`,
  };
}

/** A process's environment. Hosts run their previews with `NODE_ENV=production`, so their own variables come first. */
export function resolveEnvironment(
  given: unknown,
  env: NodeJS.ProcessEnv,
): Pick<Settings, "environment" | "namesEnvironment"> {
  // Render sets the first, and Heroku the second.
  const isPreview = env.IS_PULL_REQUEST === "true" || Boolean(env.HEROKU_PR_NUMBER);
  const ofHost =
    env.VERCEL_TARGET_ENV || env.VERCEL_ENV || env.RAILWAY_ENVIRONMENT_NAME || (isPreview ? "preview" : null);
  const named = given ?? ofHost;
  return {
    environment: readName(named ?? (env.NODE_ENV || "development"), "environment"),
    namesEnvironment: named !== null,
  };
}

/** The environment that the database belongs to. Null until a worker or watchdog with a config has started. */
export function* readEnvironment(): Work<string | null> {
  return (yield* first<{ name: string }>(sql`select name from jobwarden.environment`))?.name ?? null;
}

/** Call `lockPublishers` first. */
export function saveEnvironment(name: string): Work<void> {
  return run(sql`
    insert into jobwarden.environment (id, name) values (1, ${name}) on conflict (id) do update set name = excluded.name`);
}

export function refuseOtherEnvironment(refused: string, database: string | null, { environment }: Settings): void {
  if (database !== null && database !== environment) throw new OtherEnvironmentError(refused, database, environment);
}

import { readName } from "../../base/options.js";

/** As Render, Railway, Vercel, Heroku, Kamal, Coolify and Dokku set them. */
const commitVariables = [
  "RENDER_GIT_COMMIT",
  "RAILWAY_GIT_COMMIT_SHA",
  "VERCEL_GIT_COMMIT_SHA",
  "HEROKU_BUILD_COMMIT",
  "HEROKU_SLUG_COMMIT",
  "KAMAL_VERSION",
  "SOURCE_COMMIT",
  "GIT_REV",
];

/** The name of the code that runs, or null. An empty value is a variable that is not set. */
export function readRelease(given: unknown, env: Readonly<Record<string, string | undefined>>): string | null {
  const variable = ["JOBWARDEN_RELEASE", ...commitVariables].find((name) => env[name]?.trim());
  const [value, what] =
    given !== undefined && given !== "" ? [given, "release"] : [variable && env[variable], variable ?? ""];
  if (value === undefined) return null;
  const name = readName(typeof value === "string" ? value.trim() : value, what);
  return /^[\da-f]{40}$/.test(name) ? name.slice(0, 12) : name;
}

import { afterEach, expect, test, vi } from "vitest";
import { readLogger } from "../../../src/base/default-logger.js";
import { redactFields } from "../../../src/base/secrets/redact-fields.js";
import { scrub } from "../../../src/base/secrets/scrub.js";
import { secretsOfVariable } from "../../../src/base/secrets/variables.js";
import { describeFailure } from "../../../src/engine/job/failure.js";

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

const RANDOM = "7f3c9a1be2d04857a6c1f09d3b5e8a42";
const UUID = "7f1c2d3e-5a6b-4c7d-8e9f-0a1b2c3d4e51";
const KEY = "q8Zr3kT9vB2mN7xL4pW6";

test.each([
  ["DB_PASSWORD", "swordfish", "swordfish"],
  ["MYSQL_PWD", "swordfish", "swordfish"],
  ["RABBIT_PASS", "swordfish", "swordfish"],
  ["DB_PASSWORD_PROD", "Summer2024!", "Summer2024!"],
  ["DB_PASSWORD_READONLY", "swordfish", "swordfish"],
  ["PGPASSWORD_2_EU", "swordfish", "swordfish"],
  ["REDIS_AUTH", "correcthorse99", "correcthorse99"],
  ["STRIPE_SK", KEY, KEY],
  ["HEROKU", UUID, UUID],
  ["SLACK_WEBHOOK", `https://example.invalid/webhook/${UUID}`, UUID],
  ["ALERT_URL", `https://example.invalid/${UUID}`, UUID],
  ["RPC_URL", `https://example.invalid/v2/${KEY}`, KEY],
  ["RPC_URL", "wss://example.invalid/v2/q8Zr3kT9v-2mN7xL_pW6", "q8Zr3kT9v-2mN7xL_pW6"],
  ["DEPLOY_HOOK_URL", `https://example.invalid/deploy?k=${KEY}`, KEY],
  ["MAILGUN_KEY", RANDOM, RANDOM],
  ["TOKEN_FOR_CRM", RANDOM, RANDOM],
  ["DATABASE_URL", "postgres://app:sword%2Ffish@db/app", "sword/fish"],
  ["SENTRY_DSN", `https://${RANDOM}@127.0.0.1/1`, RANDOM],
])("%s=%s holds the secret %s", (name, value, secret) => {
  expect(secretsOfVariable(name, value, false)).toContain(secret);
});

test.each([
  ["USE_API_KEY", "true"],
  ["REFRESH_TOKEN", "3600"],
  ["PORT", "5432"],
  ["PWD", "/srv/app"],
  ["SORT_KEY", "createdAt"],
  ["DATABASE_URL", "postgres://postgres:postgres@db/app"],
  ["PASSWORD_RESET_URL", "https://example.com/reset"],
  ["GOOGLE_APPLICATION_CREDENTIALS", "/srv/keys/google.json"],
  ["GIT_COMMIT", RANDOM],
  ["GITHUB_SHA", RANDOM],
  ["SOURCE_VERSION", RANDOM],
  ["SENTRY_RELEASE", RANDOM],
  ["DEPLOYMENT_ID", UUID],
  ["PASSWORD_MIN_LENGTH", "8"],
  ["PASSWORD_HASH_ALGORITHM", "argon2id"],
  ["SECRET_NAME", "prod/shop"],
  ["AUTH_PROVIDER", "google"],
  ["SMTP_AUTH", "login"],
  ["API_URL", "https://api.example.invalid/v2/customer-accounts"],
  ["SUPABASE_URL", "https://a1b2c3d4e5f6g7h8i9j0.example.invalid"],
  ["PATH", `/nix/store/${RANDOM}-node/bin:/usr/bin`],
])("%s=%s holds no secret", (name, value) => {
  expect(secretsOfVariable(name, value, false)).toEqual([]);
});

test("a variable that a job declares is secret under any name, if its value looks random", () => {
  expect(secretsOfVariable("STRIPE", RANDOM, true)).toContain(RANDOM);
  expect(secretsOfVariable("BUCKET", "acme-uploads-eu-west-1", true)).toEqual([]);
});

test("a secret that was put into the environment just before an error is masked, also after it has gone", () => {
  scrub("This reads the environment.");
  vi.stubEnv("VAULT_TOKEN", "fetched-by-the-handler");
  const failure = () =>
    describeFailure(new Error("Refused fetched-by-the-handler"), { secretValues: [], step: null, now: 0 });
  expect(JSON.stringify(failure())).not.toContain("fetched-by");
  vi.unstubAllEnvs();
  expect(failure().error.message).toBe("Refused [redacted]");
});

test.each([
  "mysqldump -uapp -p# shop",
  "backup --password # --verbose",
  "backup --api-key=#",
  "sshpass -p # ssh host",
  "docker login -u app -p #",
  "curl -u app:# http://127.0.0.1/",
  "redis-cli -h cache -a # ping",
])("the password in %s is masked", (command) => {
  expect(scrub(`Command failed: ${command.replace("#", "hunter")}`)).toBe(
    `Command failed: ${command.replace("#", "[redacted]")}`,
  );
  expect(JSON.stringify(redactFields({ spawnargs: command.replace("#", "hunter").split(" ") }))).not.toContain(
    "hunter",
  );
});

test.each([
  "mkdir -p /tmp/out",
  "psql -U app -p 5432 shop",
  "mysql -uapp -p shop",
  "docker run -u 1000:1000 -p 8080:80 app",
  "ffmpeg -i a.mov -pix_fmt yuv420p -preset slow b.mp4",
  "pg_dump --no-password shop",
  "The flag --token is missing.",
])("%s is left alone", (command) => {
  expect(scrub(command)).toBe(command);
});

test.each([true, false])("the default logger escapes what a terminal acts on (terminal: %s)", (isTTY) => {
  const lines = [];
  const stdout = { isTTY, hasColors: () => false, write: (line) => lines.push(line) };
  vi.spyOn(process, "stdout", "get").mockReturnValue(stdout as never);
  readLogger(undefined).error({ source: "handler", file: "\u202etxt.exe" }, "file \u202etxt.exe \u009b2J");
  vi.restoreAllMocks();
  expect(lines.join()).not.toMatch(/[\u202e\u009b]/);
  expect(lines.join()).toContain(String.raw`file \u202etxt.exe \u009b2J`);
  if (!isTTY) expect(JSON.parse(lines[0]).file).toBe("\u202etxt.exe");
});

test("a logger of the application's gets no secret of the process and no such mark in a message", () => {
  vi.stubEnv("CRM_SECRET", "known-to-the-process");
  const line = vi.fn();
  readLogger({ debug: line, info: line, warn: line, error: line }).warn({}, "known-to-the-process \u202e");
  expect(line).toHaveBeenCalledWith({}, String.raw`[redacted] \u202e`);
});

import { appendFileSync, existsSync, mkdirSync, readFileSync, rmSync, statSync, truncateSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { JobwardenError, messageOf } from "../../base/errors.js";
import { generateKey } from "../../base/secrets/seal.js";
import type { Command } from "../command.js";
import { decodeFile, readEnvFile, readIfPresent } from "../input/files.js";
import { findConfig } from "../project/config-file.js";
import { CONFIG_PATH, JOB_PATH, starterConfig, starterJob } from "../project/starter.js";
import type { Shell } from "../shell.js";

interface PlannedFile {
  path: string;
  action: "created" | "extended" | "kept";
  note: string;
  /** What is added to its end. */
  addition?: Buffer;
}

const IGNORED = [".env", "jobwarden.db*", "node_modules/"];
const RECEIVER = `node -e "http.createServer((_, r) => r.end()).listen(4010, '127.0.0.1')"`;

export function addInit(program: Command, shell: Shell): void {
  program
    .command("init")
    .summary("write a starter config and job")
    .description("Write a starter config, a job and an encryption key into this folder. Nothing is overwritten.")
    .examples("init")
    .action(() => init(shell));
}

function init(shell: Shell): void {
  // Git learns to ignore the key before the key exists.
  const planned = [planGitignore(), planKey(), ...planStarter()];
  writeFiles(planned);
  const isNew = planned.some(({ path, action }) => path === CONFIG_PATH && action === "created");
  const next = [
    ...(installedVersion("jobwarden") ? [] : ["npm install jobwarden"]),
    ...(isNew ? [`npx jobwarden enqueue deliver-webhook '{"url":"http://127.0.0.1:4010/","body":"hi"}'`] : []),
    "npx jobwarden work",
    "npx jobwarden status",
    "npx jobwarden drill",
  ];
  const files = planned.map(({ path, action, note }) => ({ path, action, note })).reverse();
  shell.print({ files, next }, (terminal) => {
    const width = Math.max(...files.map(({ path }) => path.length));
    for (const { path, action, note } of files) {
      const label = { text: action.padEnd(9), tone: action === "kept" ? "dim" : "green" } as const;
      terminal.line(label, path.padEnd(width + 2), { text: note, tone: "dim" });
    }
    terminal.heading("Next:");
    for (const command of next) terminal.line("  ", { text: command, tone: "cyan" });
    if (!isNew) return;
    terminal.line();
    terminal.paragraph(
      "That job posts to port 4010 of this machine, and is retried until something answers there. This will do, in another terminal:",
    );
    terminal.line("  ", { text: RECEIVER, tone: "cyan" });
  });
}

/** Writes all the files, or puts back what it has written. Nothing that is there is ever replaced. */
function writeFiles(files: readonly PlannedFile[]): void {
  const undo: (() => void)[] = [];
  for (const { path, action, addition } of files) {
    if (!addition) continue;
    try {
      const madeFolder = mkdirSync(dirname(path), { recursive: true });
      if (madeFolder) undo.unshift(() => rmSync(madeFolder, { recursive: true }));
      const size = action === "extended" ? statSync(path).size : undefined;
      appendFileSync(path, addition, { flag: size === undefined ? "ax" : "a", mode: path === ".env" ? 0o600 : 0o666 });
      undo.unshift(() => (size === undefined ? rmSync(path) : truncateSync(path, size)));
    } catch (cause) {
      for (const step of undo) step();
      throw new JobwardenError(`${path} cannot be written, so nothing was changed: ${messageOf(cause)}`, { cause });
    }
  }
}

/** The version that the project's own code would import. `require.resolve` also looks in NODE_PATH, which pnpm sets. */
function installedVersion(name: string, folder = resolve(".")): string | undefined {
  const manifest = join(folder, "node_modules", name, "package.json");
  if (existsSync(manifest)) return JSON.parse(readFileSync(manifest, "utf8")).version;
  return dirname(folder) === folder ? undefined : installedVersion(name, dirname(folder));
}

function planStarter(): PlannedFile[] {
  const config = findConfig();
  if (config) return [{ path: config, action: "kept", note: "your config is already here" }];
  const withZod = Number.parseInt(installedVersion("zod") ?? "0", 10) >= 4;
  const note = withZod ? "a first job" : "a first job; it has no schema, as zod 4 is not installed here";
  const configText = starterConfig(
    /"moduleResolution"\s*:\s*"bundler"/i.test(readIfPresent("tsconfig.json").toString()),
  );
  return [
    existsSync(JOB_PATH)
      ? { path: JOB_PATH, action: "kept", note: "already here; the config expects it to export deliverWebhook" }
      : { path: JOB_PATH, action: "created", note, addition: Buffer.from(starterJob(withZod)) },
    { path: CONFIG_PATH, action: "created", note: "your jobs and alerts", addition: Buffer.from(configText) },
  ];
}

function planKey(): PlannedFile {
  if (readEnvFile(".env").get("JOBWARDEN_KEY")) return { path: ".env", action: "kept", note: "it has a JOBWARDEN_KEY" };
  // A second key would seal secrets that processes with the first cannot open.
  if (process.env.JOBWARDEN_KEY)
    return { path: ".env", action: "kept", note: "JOBWARDEN_KEY is set in the environment" };
  return planLines(".env", "JOBWARDEN_KEY, which encrypts secrets in jobs", [
    "# Encrypts the secrets in job inputs. Every process that enqueues or runs jobs needs the same key.",
    `JOBWARDEN_KEY=${generateKey()}`,
  ]);
}

function planGitignore(): PlannedFile {
  const present = decodeFile(readIfPresent(".gitignore")).text.split(/[\r\n]/);
  const bare = (pattern: string) => pattern.trim().replace(/^\/|\/$/g, "");
  const missing = IGNORED.filter((pattern) => !present.some((line) => bare(line) === bare(pattern)));
  if (missing.length === 0) return { path: ".gitignore", action: "kept", note: "it ignores the key and the database" };
  return planLines(".gitignore", "keeps the key and the database out of git", missing);
}

/** Adds lines in the encoding and with the line endings that the file already has. */
function planLines(path: string, note: string, lines: string[]): PlannedFile {
  const bytes = readIfPresent(path);
  const { text, encoding } = decodeFile(bytes);
  const newline = bytes.includes("\r") ? "\r\n" : "\n";
  const added = [...(text === "" || text.endsWith("\n") ? [] : [""]), ...lines, ""].join(newline);
  const addition = Buffer.from(added, encoding === "UTF-8" ? "utf8" : "utf16le");
  if (encoding === "UTF-16BE") addition.swap16();
  return { path, action: existsSync(path) ? "extended" : "created", note, addition };
}

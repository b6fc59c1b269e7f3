import { Option } from "commander";
import { formatDuration, parseDuration } from "../../base/duration.js";
import { InvalidInputError, UsageError } from "../../base/errors.js";
import type { JsonValue } from "../../base/json.js";
import { choice } from "../../base/options.js";
import { counted } from "../../base/phrases.js";
import { parseWhen, timeOf } from "../../base/time.js";
import type { EnqueuedStream, Refs } from "../../engine/job/new-job.js";
import type { Warden } from "../../index.js";
import type { Command } from "../command.js";
import { atLeastASecond, integer, keepTime, notEmpty, ref } from "../flags.js";
import { openInputFile } from "../input/files.js";
import { parseJsonArgument, placeOf, readJobInputs } from "../input/json.js";
import { formatNumber, localTime, localZone } from "../output/text.js";
import type { Shell } from "../shell.js";

const PROGRESS_EVERY = 1_000;

interface EnqueueFlags {
  file?: string;
  key?: string;
  keyField?: string;
  keepKeyFor?: string;
  onDuplicate?: "keep" | "replace";
  delay?: number;
  runAt?: Timing;
  expireAfter?: number;
  priority?: number;
  ref?: Refs;
}

type Timing = { delay?: number; runAt?: Date };

export function addEnqueue(program: Command, shell: Shell): void {
  program
    .command("enqueue")
    .summary("add one job, or many from a file")
    .description("Add one job, or one for each input in a file. A file is enqueued whole or not at all.")
    .argument("<name>", "the job's name")
    .argument("[json]", "its input (default: {})")
    .flag("--file <path>", "inputs as JSON Lines or a JSON array; - is standard input", notEmpty)
    .option("--key <key>", "make the job unique among the queued and running jobs of its name")
    .exclusiveOption("--key-field <path>", "take each job's key from this field of its input", "key")
    .flag("--keep-key-for <duration>", "keep the key taken for this long after success", keepTime)
    .flag(
      "--on-duplicate <choice>",
      "keep the job that has the key (default), or replace its input",
      choice(["keep", "replace"]),
    )
    .flag("--delay <duration>", "wait this long before running, such as 90s or 1h30m", parseDuration)
    .addOption(
      new Option("--run-at <time>", 'run at this time: ISO 8601, "2026-12-25 09:00" in local time, or 2h from now')
        .argParser(readRunAt)
        .conflicts("delay"),
    )
    .flag("--expire-after <duration>", "never start it later than this after it was due", atLeastASecond)
    .flag("--priority <n>", "higher runs first", integer(-32_768, 32_767))
    .option("--ref <name=value>", "who is affected; can be repeated", ref)
    .examples(
      `enqueue send-report '{"account": "acme"}' --delay 2h`,
      "enqueue deliver-webhook --file webhooks.jsonl --key-field body.id",
    )
    .action((name: string, json: string | undefined, flags: EnqueueFlags) => {
      if (flags.file === undefined) return enqueueOne(shell, name, json ?? "{}", flags);
      if (json !== undefined) throw new UsageError("Give the input as an argument or with --file, not both.");
      return enqueueFile(shell, name, flags.file, flags);
    });
}

async function enqueueOne(shell: Shell, name: string, json: string, flags: EnqueueFlags): Promise<void> {
  const input = parseJsonArgument(json, "The input");
  const options = optionsFrom(flags);
  const result = await shell.ask((warden) => warden.enqueue(name, input, options), "definitions", "Enqueueing");
  shell.print(result, (terminal, { id, created }) => {
    if (created) terminal.line(`Enqueued ${name} as job ${id}${describeWhen(options)}.`);
    else if (options.key === undefined) terminal.line(`Job ${id} takes this input, since ${name} is debounced.`);
    else if (flags.onDuplicate === "replace") terminal.line(`Job ${id} already has this key, so no job was added.`);
    else terminal.line(`Job ${id} already has this key and stays as it is. Nothing was enqueued.`);
  });
}

async function enqueueFile(shell: Shell, name: string, path: string, flags: EnqueueFlags): Promise<void> {
  const options = optionsFrom(flags);
  const { pieces, source } = await openInputFile(path);
  const list = shell.flags.json ? shell.terminal.jsonList() : undefined;
  // The warden checks each input before it asks for the next, so the one that it refuses is the latest.
  let latest: JsonValue | undefined;

  async function* values(showProgress: (text: string) => void) {
    let count = 0;
    for await (latest of readJobInputs(pieces, source)) {
      if (++count > 1 && flags.key !== undefined) {
        throw new UsageError("--key would make one job of all the inputs. Use --key-field to give each its own key.");
      }
      if (count % PROGRESS_EVERY === 0) showProgress(`Checked ${counted(count, "input")}`);
      yield latest.value;
    }
    showProgress(`Enqueueing ${counted(count, "job")}`);
  }

  const enqueueAll = (warden: Warden, showProgress: (text: string) => void) =>
    warden.enqueueStream(name, values(showProgress), { ...options, onStored: list?.add });
  const result = await shell.ask(enqueueAll, "definitions", "Reading").catch((cause: unknown) => {
    if (!(cause instanceof InvalidInputError) || cause.index === undefined || !latest) throw cause;
    const reason = cause.message.replace(/\.?$/, ".");
    throw new UsageError(`${placeOf(latest, source)}: ${reason} Nothing was enqueued.`, { cause });
  });
  if (list) list.end();
  else if (latest) shell.terminal.line(summarise(name, result, options));
  else shell.terminal.line(`${source} holds no inputs. Nothing was enqueued.`);
}

function summarise(name: string, { created, duplicates }: EnqueuedStream, when: Timing): string {
  const summary = `Enqueued ${counted(created, `${name} job`)}${describeWhen(when)}.`;
  return duplicates === 0 ? summary : `${summary} ${formatNumber(duplicates)} had a key that was already taken.`;
}

function optionsFrom(flags: EnqueueFlags) {
  const { key, keyField, keepKeyFor, onDuplicate, delay, runAt, expireAfter, priority, ref: refs } = flags;
  if (key === undefined && keyField === undefined && (keepKeyFor !== undefined || onDuplicate !== undefined)) {
    throw new UsageError("--keep-key-for and --on-duplicate have no effect without a key. Give --key or --key-field.");
  }
  const keyOf = keyField === undefined ? key : (input: unknown) => fieldOf(input, keyField);
  return { key: keyOf, keepKeyFor, onDuplicate, delay, expireAfter, priority, refs, ...runAt };
}

function fieldOf(input: unknown, path: string): string {
  const value = path.split(".").reduce((parent, name) => (parent as Record<string, unknown> | null)?.[name], input);
  if (typeof value === "string" || typeof value === "number") return String(value);
  throw new UsageError(`--key-field names ${path}, and there is no text or number there.`);
}

/** A duration is read as a time from now. It is passed on as a delay, so that the database's clock counts. */
function readRunAt(text: string): Timing {
  const when = parseWhen(text, "--run-at", "ahead");
  return "fromNowMs" in when && when.fromNowMs >= 0
    ? { delay: when.fromNowMs }
    : { runAt: new Date(timeOf(when, Date.now())) };
}

function describeWhen({ delay, runAt }: Timing): string {
  if (!runAt) return delay ? `, to run in ${formatDuration(delay)}` : "";
  const time = `${localTime(runAt.getTime())} (${localZone()})`;
  return runAt.getTime() > Date.now() ? `, to run at ${time}` : `, to run now: ${time} has passed`;
}

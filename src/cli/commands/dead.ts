import { type Command, Option } from "commander";
import type {
  Attribution,
  DeadLetterSelection,
  JobChangeProgress,
  JobChangeResult,
  RequeueOptions,
} from "../../admin/api.js";
import { UsageError } from "../../base/errors.js";
import { counted } from "../../base/phrases.js";
import { errorClasses } from "../../engine/job/job-error.js";
import type { Refs } from "../../engine/job/new-job.js";
import { choice, duration, examples, integer, oneMore, ref, withAttribution, withLimit, withRewind } from "../flags.js";
import { parseJson } from "../input/json.js";
import { checkingName } from "../known-name.js";
import { printDeadLetterGroups } from "../output/dead-letters.js";
import { listIds, printChange } from "../output/job-changes.js";
import { printJobs } from "../output/jobs.js";
import type { Terminal } from "../output/terminal.js";
import { formatNumber } from "../output/text.js";
import type { Shell } from "../shell.js";

type SelectionFlags = Omit<DeadLetterSelection, "ids" | "refs"> & { ref?: Refs };
type ListFlags = SelectionFlags & { limit: number; jobs?: boolean; groups?: boolean };
type ChangeFlags = SelectionFlags & Attribution & { dryRun?: boolean };
type RequeueFlags = ChangeFlags &
  Pick<
    RequeueOptions,
    "canary" | "canaryTimeout" | "fromStart" | "fromStep" | "keepSteps" | "markDone" | "runAgain"
  > & { input?: string };

export function addDead(program: Command, shell: Shell): void {
  const dead = program.command("dead").description("list, requeue and dismiss dead letters");

  withLimit(selecting(dead.command("list")))
    .summary("list dead letters by cause")
    .description("List dead letters: grouped by cause for people, and one by one with --json.")
    .option("--jobs", "list them one by one")
    .addOption(new Option("--groups", "group them by cause, also with --json").conflicts("jobs"))
    .addHelpText("after", examples("dead list", "dead list --class auth --jobs", "dead list --json --limit 10000"))
    .action((ids: string[], flags: ListFlags) => list(shell, ids, flags));

  withRewind(changing(dead.command("requeue")))
    .summary("run dead letters again")
    .description("Run dead letters again. Each keeps its id, its idempotency key and its finished steps.")
    .option("--canary <n>", "try this many first, and the rest only if they succeed", integer("--canary", 1, 10_000))
    .option("--canary-timeout <duration>", "how long to wait for them (default: 5m)", duration("--canary-timeout"))
    .option("--input <json>", "a corrected input for one dead letter, checked as at enqueue")
    .addOption(
      new Option("--keep-steps", "with --input: the finished steps and the checkpoint still hold").conflicts([
        "fromStart",
        "fromStep",
      ]),
    )
    .addOption(new Option("--mark-done", "answer every review: what was in doubt took effect").conflicts("runAgain"))
    .option("--run-again", "answer every review: what was in doubt had no effect")
    .addHelpText(
      "after",
      examples(
        'dead requeue --name send-mail --class auth --reason "key rotated"',
        "dead requeue --all --canary 5",
        'dead requeue --name report --from-step "Fetch rows"',
        'dead requeue --incident 7 --run-again --reason "the provider shows none of these charges"',
        `dead requeue 18422 --input '{"account": "acme"}'`,
      ),
    )
    .action((ids: string[], flags: RequeueFlags) => requeue(shell, ids, flags));

  changing(dead.command("dismiss"))
    .summary("close dead letters for good")
    .description("Close dead letters for good and erase their secrets. The reason becomes their note.")
    .addHelpText(
      "after",
      examples('dead dismiss 18422 --reason "customer left"', "dead dismiss --incident 7 --dry-run"),
    )
    .action((ids: string[], flags: ChangeFlags) => dismiss(shell, ids, flags));
}

function selecting(command: Command): Command {
  return command
    .argument("[ids...]", "the dead letters' ids")
    .option("--name <name>", "those of this job")
    .option("--class <class>", `those whose last error is ${errorClasses.join(", ")}`, choice("--class", errorClasses))
    .option("--incident <id>", "those of this incident")
    .option("--ref <name=value>", "those with this ref; can be repeated", ref)
    .addOption(new Option("--all", "every dead letter").conflicts(["name", "class", "incident", "ref"]));
}

function changing(command: Command): Command {
  return withAttribution(selecting(command)).option("--dry-run", "say what would happen, and change nothing");
}

async function list(shell: Shell, ids: string[], { limit, jobs, groups, ...flags }: ListFlags): Promise<void> {
  const selection = selectionOf(ids, flags);
  if (jobs || (shell.flags.json && !groups)) {
    const letters = await shell.ask((warden) =>
      checkingName(warden, flags.name, warden.dead.list({ ...selection, limit: oneMore(limit) })),
    );
    shell.printList(letters, limit, printJobs);
    return;
  }
  const found = await shell.ask((warden) => checkingName(warden, flags.name, warden.dead.groups(selection)));
  shell.printList(found, limit, (terminal, causes) => {
    printDeadLetterGroups(terminal, causes);
    if (causes.length === 0) return;
    terminal.line();
    terminal.line({
      text: 'Next: "jobwarden why ID", then "jobwarden dead requeue" or "jobwarden dead dismiss".',
      tone: "dim",
    });
  });
}

async function requeue(shell: Shell, ids: string[], { input, ...flags }: RequeueFlags): Promise<void> {
  const options = changeOf("requeue", ids, flags);
  const corrected = input === undefined ? {} : { input: parseJson(input, "--input") };
  const result = await shell.withWarden(input === undefined ? "database" : "definitions", (warden) =>
    shell.terminal.withProgress("Requeueing", (update) =>
      checkingName(
        warden,
        flags.name,
        warden.dead.requeue({ ...options, ...corrected, onProgress: (now) => update(describe("Requeued", now)) }),
      ),
    ),
  );
  const { canary, skipped, markedDone = [], dryRun } = result;
  const closed = new Set(markedDone);
  const requeued = result.ids.filter((id) => !closed.has(id));
  shell.failed = skipped.length > 0 || (canary !== null && canary.outcome !== "passed");
  shell.print(result, (terminal) => {
    if (closed.size > 0) {
      const letters = `${counted(closed.size, "dead letter")} as succeeded: ${listIds(markedDone, closed.size)}.`;
      terminal.line(`${dryRun ? "Would close" : "Closed"} ${letters}`);
    }
    if ((!canary && closed.size === 0) || requeued.length + skipped.length > 0) {
      printChange(terminal, "requeue", { ...result, ids: requeued });
    }
    printWarnings(terminal, result);
    if (canary) terminal.line({ text: canary.message, tone: canary.outcome === "passed" ? "green" : "red" });
  });
}

async function dismiss(shell: Shell, ids: string[], flags: ChangeFlags): Promise<void> {
  const options = changeOf("dismiss", ids, flags);
  const result = await shell.withWarden("database", (warden) =>
    shell.terminal.withProgress("Dismissing", (update) =>
      checkingName(
        warden,
        flags.name,
        warden.dead.dismiss({ ...options, onProgress: (now) => update(describe("Dismissed", now)) }),
      ),
    ),
  );
  shell.failed = result.skipped.length > 0;
  shell.print(result, (terminal) => {
    printChange(terminal, "dismiss", result);
    printWarnings(terminal, result);
  });
}

function printWarnings(terminal: Terminal, { warnings = [] }: JobChangeResult): void {
  for (const warning of warnings) terminal.paragraph(warning, { text: "Warning: ", tone: "yellow" });
}

function selectionOf<Flags extends SelectionFlags>(ids: string[], { ref: refs, ...flags }: Flags) {
  if (flags.all && ids.length > 0)
    throw new UsageError("--all selects every dead letter. Leave out either it or the ids.");
  return { ...flags, refs, ids: ids.length > 0 ? ids : undefined };
}

function changeOf<Flags extends ChangeFlags>(action: string, ids: string[], flags: Flags) {
  if (ids.length === 0 && (flags.all ?? flags.name ?? flags.class ?? flags.incident ?? flags.ref) === undefined) {
    throw new UsageError(`Say which dead letters to ${action}: give ids, --name, --class, --incident, --ref or --all.`);
  }
  return selectionOf(ids, flags);
}

function describe(changed: string, { phase, done, total }: JobChangeProgress): string {
  const share = `${formatNumber(done)} of ${formatNumber(total)}`;
  return phase === "canary" ? `Waiting for the canaries: ${share} succeeded` : `${changed} ${share}`;
}

import type { Attribution, RestartOptions } from "../../admin/api.js";
import { UsageError } from "../../base/errors.js";
import { quoteValue } from "../../base/text.js";
import { type JobState, jobStates } from "../../engine/job/job-view.js";
import type { Refs } from "../../engine/job/new-job.js";
import type { Command } from "../command.js";
import { checkingName, choice, ref } from "../flags.js";
import { parseJson } from "../input/json.js";
import { printCancel, printErasure, printRestart } from "../output/job-changes.js";
import { printJob, printJobs } from "../output/jobs.js";
import type { Shell } from "../shell.js";

interface ListFlags {
  name?: string;
  state?: JobState;
  ref?: Refs;
  limit: number;
}

interface CancelFlags extends Attribution {
  name?: string;
  key?: string;
  ref?: Refs;
}

export function addJobs(program: Command, shell: Shell): void {
  const jobs = program.command("jobs").description("list, show, restart, cancel and erase jobs");

  jobs
    .command("list")
    .description("list jobs, newest first")
    .option("--name <name>", "only jobs of this name")
    .option("--state <state>", `one of ${jobStates.join(", ")}`, choice("--state", jobStates))
    .option("--ref <name=value>", "only jobs with this ref; can be repeated", ref)
    .withLimit()
    .examples("jobs list --state running", "jobs list --ref account=acme --json")
    .action(({ ref: refs, limit, ...filter }: ListFlags) =>
      shell.list(
        limit,
        (warden, limit) => checkingName(warden, filter.name, warden.jobs.list({ ...filter, refs, limit })),
        printJobs,
      ),
    );

  jobs
    .command("show")
    .description("show one job with its input, attempts, steps and last error")
    .argument("<id>", "the job's id")
    .examples("jobs show 18422")
    .action(async (id: string) => {
      const job = await shell.ask((warden) => warden.getJob(id, { masked: true }));
      if (!job)
        throw new UsageError(`There is no job ${quoteValue(id)}. It may have been pruned; see "jobwarden jobs list".`);
      shell.print(job, printJob);
    });

  jobs
    .command("restart")
    .summary("stop a job's attempt and resume it now")
    .description(
      "Make a job due now, to resume at its first unfinished step. A running attempt is fenced off, " +
        "a waiting job stops waiting, and a dead letter is requeued.",
    )
    .argument("<id>", "the job's id")
    .withRewind()
    .withAttribution()
    .exclusiveOption(
      "--mark-done",
      "answer a review: the step in doubt took effect; with none, close the job as succeeded",
      "runAgain",
    )
    .option("--result <json>", "with --mark-done: what the step returned, if the handler reads it")
    .option("--step <name>", "the step that gets --result, if several lack one")
    .option(
      "--run-again",
      "answer a review: run what was in doubt; or run a superseded job, or repeat the step of --from-step",
    )
    .examples(
      'jobs restart 18422 --reason "renderer restarted"',
      'jobs restart 18422 --from-step "Fetch rows"',
      'jobs restart 18422 --mark-done --reason "the provider shows the charge"',
    )
    .action(async (id: string, flags: RestartOptions & { result?: string }) => {
      const options = {
        ...flags,
        result: flags.result === undefined ? undefined : parseJson(flags.result, "--result"),
      };
      const result = await shell.ask((warden) => warden.jobs.restart(id, options));
      shell.print(result, printRestart);
      shell.failed = result.reason !== null;
    });

  jobs
    .command("cancel")
    .summary("cancel queued or running jobs")
    .description(
      "Cancel queued or running jobs. With --key or --ref, their dead letters are dismissed too, and --ref ends their batches.",
    )
    .argument("[ids...]", "the jobs' ids")
    .option("--name <name>", "only jobs of this name; goes with --key or --ref")
    .option("--key <key>", "the job with this unique key; needs --name")
    .option("--ref <name=value>", "the jobs with this ref; can be repeated", ref)
    .withAttribution()
    .examples("jobs cancel 18422", 'jobs cancel --ref account=acme --reason "account closed"')
    .action(async (ids: string[], { ref: refs, ...options }: CancelFlags) => {
      if (ids.length === 0 && options.key === undefined && refs === undefined) {
        throw new UsageError("Say which jobs to cancel: give their ids, or --name with --key, or --ref.");
      }
      const result = await shell.ask((warden) =>
        warden.jobs.cancel({ ...options, refs, ids: ids.length > 0 ? ids : undefined }),
      );
      shell.print(result, printCancel);
      shell.failed = result.skipped.length > 0;
    });

  jobs
    .command("erase")
    .summary("remove one customer's data for good")
    .description(
      "Remove one customer's data from jobs, steps, incidents and alerts, for good. " +
        "Their unfinished jobs are cancelled and their dead letters dismissed.",
    )
    .requiredOption("--ref <name=value>", "the jobs with this ref; can be repeated", ref)
    .withDryRun()
    .withAttribution()
    .examples("jobs erase --ref account=acme --dry-run", 'jobs erase --ref account=acme --reason "ticket 812"')
    .action(({ ref: refs, ...options }: Attribution & { ref: Refs; dryRun?: boolean }) =>
      shell.show((warden) => warden.jobs.erase({ ...options, refs }), printErasure),
    );
}

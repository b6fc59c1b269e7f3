import type { Command } from "commander";
import { UsageError } from "../../base/errors.js";
import { command } from "../../base/phrases.js";
import { scrubAndCut } from "../../base/secrets/scrub.js";
import { batchStates, type ListBatchesOptions } from "../../features/batches/policy.js";
import { choice, examples, notEmpty, oneMore, withLimit } from "../flags.js";
import { printBatch, printBatches } from "../output/batches.js";
import type { Shell } from "../shell.js";

export function addBatches(program: Command, shell: Shell): void {
  const batches = program.command("batches").description("look at batches and their progress");

  withLimit(batches.command("list"))
    .description("list batches, newest first")
    .option("--name <name>", "only those whose chunks have this job name", notEmpty("--name"))
    .option("--state <state>", `only those that are: ${batchStates.join(", ")}`, choice("--state", batchStates))
    .addHelpText("after", examples("batches list", "batches list --state incomplete"))
    .action(async ({ limit, ...filter }: ListBatchesOptions & { limit: number }) => {
      const found = await shell.ask((warden) => warden.listBatches({ ...filter, limit: oneMore(limit) }));
      shell.printList(found, limit, printBatches);
    });

  batches
    .command("show")
    .argument("<id>", "the batch")
    .description("show a batch's progress, its follow-up, and why it stopped")
    .addHelpText("after", examples("batches show 7"))
    .action(async (id: string) => {
      const batch = await shell.ask((warden) => warden.getBatch(id));
      if (batch) return shell.print(batch, printBatch);
      throw new UsageError(
        `There is no batch ${scrubAndCut(id, 200)}. Find its id with ${command("batches", "list")}.`,
      );
    });
}

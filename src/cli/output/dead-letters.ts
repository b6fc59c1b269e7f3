import type { DeadLetterGroup } from "../../admin/api.js";
import { counted } from "../../base/phrases.js";
import { listIds } from "./job-changes.js";
import { printFields } from "./table.js";
import type { Terminal } from "./terminal.js";
import { formatRefs, relativeTime } from "./text.js";

export function printDeadLetterGroups(terminal: Terminal, groups: DeadLetterGroup[]): void {
  if (groups.length === 0) terminal.line("There are no dead letters.");
  for (const [index, group] of groups.entries()) {
    const [first, last] = [relativeTime(group.firstAt), relativeTime(group.lastAt)];
    const refs = group.sampleRefs.map(formatRefs).filter(Boolean);
    if (index > 0) terminal.line();
    terminal.line(
      { text: counted(group.count, "dead letter"), tone: "red" },
      " of ",
      { text: group.name, tone: "bold" },
      group.cause ? `: ${group.cause}` : "",
    );
    printFields(terminal, {
      Error: group.sampleMessage,
      "In doubt":
        group.inDoubt === 0
          ? null
          : `${counted(group.inDoubt, "job")} stopped for review. Requeue skips those without --mark-done or --run-again; see "jobwarden why ID".`,
      Died: first === last ? last : `first ${first}, last ${last}`,
      Jobs: listIds(group.sampleIds, group.count),
      Refs: refs.join(", ") + (refs.length > 0 && group.count > group.sampleIds.length ? ", …" : ""),
    });
  }
}

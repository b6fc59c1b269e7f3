import type { Explanation, Finding } from "../../admin/api.js";
import type { Terminal } from "./terminal.js";

export function printExplanation(terminal: Terminal, { findings }: Explanation): void {
  for (const [index, finding] of findings.entries()) {
    if (index > 0) terminal.line();
    printFinding(terminal, finding);
  }
}

export function printFinding(terminal: Terminal, { facts, next }: Pick<Finding, "facts" | "next">): void {
  for (const fact of facts) terminal.paragraph(fact);
  for (const step of next) terminal.paragraph(step, { text: "  Next: ", tone: "cyan" });
}

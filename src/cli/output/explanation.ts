import type { Explanation } from "../../admin/api.js";
import type { Terminal } from "./terminal.js";

export function printExplanation(terminal: Terminal, { findings }: Explanation): void {
  for (const [index, { facts, next }] of findings.entries()) {
    if (index > 0) terminal.line();
    for (const fact of facts) terminal.paragraph(fact);
    for (const step of next) terminal.paragraph(step, { text: "  Next: ", tone: "cyan" });
  }
}

import type { Usual } from "./rules/facts.js";
import { emptyRuleState, type RuleState } from "./rules/rule-state.js";
import type { DatabaseCounters, Depth } from "./samples.js";

/** What one round of the statistics leaves for the next, whichever process runs that. */
export interface Memory {
  /** The rule state, under the name that is stored. */
  trails: RuleState;
  /** The rounds left in which the table of findings has rows to clear away. */
  findingsFor: number;
  /** The latest round that rolled something up. */
  activeAt: number;
  prunedAt: number;
  /** When a rule that threw was last logged. */
  brokenLoggedAt: number;
  counters: DatabaseCounters | null;
  /** The last full count of the backlogs that are too deep for a sample, and the earliest time for the next. */
  depths: { counts: Depth[]; nextAt: number };
  /** Worked out once in each hour. */
  usual: { hour: number; byName: [string, Usual][] };
}

export function readMemory(text: string | null): Memory {
  return {
    trails: emptyRuleState,
    findingsFor: 0,
    activeAt: 0,
    prunedAt: 0,
    brokenLoggedAt: 0,
    counters: null,
    depths: { counts: [], nextAt: 0 },
    usual: { hour: 0, byName: [] },
    ...(text === null ? {} : (JSON.parse(text) as Partial<Memory>)),
  };
}

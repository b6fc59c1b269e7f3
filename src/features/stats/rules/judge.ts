import type { MeasuredRule } from "../../../alerts/rule-options.js";
import { backlogAge } from "./backlog-age.js";
import { databasePressure, FAILING_JOBS } from "./database-pressure.js";
import { durationDrift, throughputDrop } from "./drift.js";
import type { Facts } from "./facts.js";
import { failureRate } from "./failure-rate.js";
import { noWorker } from "./no-worker.js";
import { nextRuleState, type RuleState } from "./rule-state.js";
import type { StoredFinding } from "./stored-finding.js";

interface Judgement {
  state: RuleState;
  findings: StoredFinding[];
  /** The rules that could not be judged. Their earlier findings stand. */
  skipped: MeasuredRule[];
  /** Those of them that threw. */
  broken: { rule: MeasuredRule; error: unknown }[];
}

/** One round of all the rules over statistics. */
export function judge(facts: Facts, before: RuleState): Judgement {
  const state = nextRuleState(before, facts);
  const broken: Judgement["broken"] = [];
  const guarded = (rule: MeasuredRule, find: () => StoredFinding[]): StoredFinding[] => {
    try {
      return find();
    } catch (error) {
      broken.push({ rule, error });
      return [];
    }
  };
  const pressure = guarded("database-pressure", () => databasePressure(facts, state));
  const drops = facts.current ? guarded("throughput-drop", () => throughputDrop(facts, state)) : [];
  const slowed = drops.map(({ subject }) => subject);
  const databaseBlamed = pressure.some(({ classes }) => classes.includes(FAILING_JOBS));
  const findings = [
    ...guarded("no-worker", () => noWorker(facts, state)),
    ...guarded("backlog-age", () => backlogAge(facts, slowed)),
    ...pressure,
    ...drops,
    ...(facts.current ? facts.types : []).flatMap((type) => [
      ...guarded("failure-rate", () => failureRate(type, facts, databaseBlamed)),
      ...guarded("duration-drift", () => durationDrift(type, facts)),
    ]),
  ];
  const stale: MeasuredRule[] = facts.current ? [] : ["failure-rate", "throughput-drop", "duration-drift"];
  return { state, findings, skipped: [...new Set([...stale, ...broken.map(({ rule }) => rule)])], broken };
}

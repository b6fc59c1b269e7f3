import type { MeasuredRule } from "../rule-thresholds.js";
import { backlogAge } from "./backlog-age.js";
import { databasePressure, FAILING_JOBS } from "./database-pressure.js";
import { durationDrift } from "./duration-drift.js";
import type { Facts } from "./facts.js";
import { failureRate } from "./failure-rate.js";
import type { Finding } from "./finding.js";
import { noWorker } from "./no-worker.js";
import { throughputDrop } from "./throughput-drop.js";
import { followTrails, type Trails } from "./trails.js";

export interface Judgement {
  trails: Trails;
  findings: Finding[];
  /** The rules that could not be judged. Their earlier findings stand. */
  skipped: MeasuredRule[];
}

/** One round of all the rules over statistics. */
export function judge(facts: Facts, before: Trails): Judgement {
  const trails = followTrails(before, facts);
  const pressure = databasePressure(facts, trails);
  const drops = facts.current ? throughputDrop(facts, trails) : [];
  const slowed = drops.map(({ subject }) => subject);
  const findings = [...noWorker(facts, trails), ...backlogAge(facts, slowed), ...pressure, ...drops];
  if (!facts.current) return { trails, findings, skipped: ["failure-rate", "throughput-drop", "duration-drift"] };
  const databaseBlamed = pressure.some(({ classes }) => classes.includes(FAILING_JOBS));
  findings.push(
    ...facts.types.flatMap((type) => [...failureRate(type, facts, databaseBlamed), ...durationDrift(type, facts)]),
  );
  return { trails, findings, skipped: [] };
}

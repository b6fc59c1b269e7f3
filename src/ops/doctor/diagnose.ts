import {
  checkChannels,
  checkConfig,
  checkDeadMan,
  checkEnv,
  checkOwners,
  checkQueueCaps,
  checkRetryPlans,
  checkSecrets,
  checkWorkers,
} from "./config.js";
import { checkConnections } from "./connections.js";
import {
  checkDatabase,
  checkDeadLetters,
  checkLeaseThreads,
  checkOldSnapshot,
  checkSchema,
  checkSqliteFile,
  checkTimeouts,
} from "./database.js";
import type { DoctorFinding, Facts } from "./facts.js";

const checks: readonly ((facts: Facts) => DoctorFinding[])[] = [
  checkDatabase,
  checkSchema,
  checkSqliteFile,
  checkOldSnapshot,
  checkConfig,
  checkEnv,
  checkConnections,
  checkChannels,
  checkDeadMan,
  checkWorkers,
  checkLeaseThreads,
  checkSecrets,
  checkDeadLetters,
  checkRetryPlans,
  checkQueueCaps,
  checkOwners,
  checkTimeouts,
];

const severities = ["error", "warning", "advice"];

/** The gravest first. */
export function diagnose(facts: Facts): DoctorFinding[] {
  const findings = checks.flatMap((check) => check(facts));
  return findings.sort((a, b) => severities.indexOf(a.severity) - severities.indexOf(b.severity));
}

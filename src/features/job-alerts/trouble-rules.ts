import { readRunningVitals } from "../../admin/inspect/job-views.js";
import { addFailures } from "../../alerts/incident.js";
import type { IncidentDetails } from "../../alerts/message.js";
import type { Rule, Sighting } from "../../alerts/rule.js";
import { ruleValuesFor } from "../../alerts/rule-options.js";
import { sql } from "../../db/sql.js";
import type { Work } from "../../db/work.js";
import { countLiveRunners, readJobPolicies } from "../../engine/job/definitions.js";
import { isBuiltIn } from "../../engine/job/internal-names.js";
import {
  awaitsItsWorker,
  isOver,
  onsetOf,
  type TroubledAttempt,
  type TroubleRule,
} from "../../engine/settle/trouble.js";
import { byIncident } from "./subjects.js";
import {
  anyTrouble,
  blameLostWorkers,
  dropAttempts,
  dropIncidentAttempts,
  lastStepFinished,
  noteOverdue,
  readIncidentAttempts,
  readUnsettled,
  updateAttempts,
} from "./trouble-queries.js";
import {
  describeLostWorkers,
  describeSlow,
  describeStuck,
  describeTroubleOver,
  isWorthTelling,
  type TroubleFacts,
} from "./trouble-wording.js";

type Enabled = (job: { name: string; queue: string }) => boolean;

interface TroubleKind extends Pick<Rule, "newClassLabel" | "countNoun"> {
  name: TroubleRule;
  /** Notes the attempts that nothing has noted at their end. */
  gather(enabled: Enabled): Work<void>;
  subjectOf(attempt: TroubledAttempt): string;
  /** A new class in an open incident is news. */
  classOf(attempt: TroubledAttempt): string;
  /** Whether an incident with these classes is announced even if it is over by then. */
  mustTell(classes: readonly string[]): boolean;
  shows(attempt: TroubledAttempt): boolean;
  describe(facts: TroubleFacts): IncidentDetails;
}

const STOPPED = "stopped for a retry";

/** One incident for each job name. A job that is stopped for review is left to `dead-letters`. */
export const stuck = troubleRule({
  name: "stuck",
  newClassLabel: "Now also affected",
  countNoun: "job",
  *gather(enabled) {
    const policies = yield* readJobPolicies();
    yield* noteOverdue("stuck", (job) => enabled(job) && (policies.get(job.name)?.onStuck ?? "alert") === "alert");
  },
  subjectOf: (attempt) => attempt.name,
  classOf: (attempt) => (attempt.stopped ? STOPPED : attempt.keptAt === null ? "left running" : "keeps its place"),
  mustTell: (classes) => classes.includes(STOPPED),
  shows: isWorthTelling,
  describe: describeStuck,
});

export const slow = troubleRule({
  name: "slow",
  gather: (enabled) => noteOverdue("slow", enabled),
  subjectOf: (attempt) => attempt.name,
  classOf: () => "slow",
  mustTell: () => false,
  shows: (attempt) => attempt.live !== null,
  describe: describeSlow,
});

/** One incident for all workers, so that those lost together make one message. Each further one is news. */
export const workerLost = troubleRule({
  name: "worker-lost",
  newClassLabel: "Also lost",
  gather: blameLostWorkers,
  // A drill must neither join nor mask a real loss.
  subjectOf: ({ name }) => (isBuiltIn(name) ? name : "workers"),
  classOf: (attempt) => attempt.worker,
  mustTell: () => true,
  shows: () => true,
  describe: describeLostWorkers,
});

/** A rule that counts attempts, and follows each until its job has moved on. */
function troubleRule(kind: TroubleKind): Rule {
  const { name } = kind;
  return {
    name,
    newClassLabel: kind.newClassLabel,
    countNoun: kind.countNoun,
    precondition: anyTrouble(name),

    *look(incidents, open, { rules }, now) {
      const enabled: Enabled = (job) => ruleValuesFor(rules[name], job).enabled;
      yield* kind.gather(enabled);
      const unsettled = yield* readUnsettled(name);
      const unwanted = new Set(unsettled.filter((attempt) => attempt.incidentId === null && !enabled(attempt)));
      yield* dropAttempts(name, [...unwanted]);
      const followed = unsettled.filter((attempt) => !unwanted.has(attempt) && !awaitsItsWorker(name, attempt));

      const sightings: Sighting[] = [];
      for (const [incident, own] of yield* byIncident(incidents, open, followed, kind.subjectOf)) {
        const fresh = own.filter((attempt) => attempt.incidentId === null);
        const over = own.filter((attempt) => isOver(name, attempt, now));
        yield* updateAttempts(name, fresh, sql`incident_id = cast(${incident.id} as bigint)`);
        yield* updateAttempts(name, over, sql`settled = 1`);
        const failures = fresh.map((attempt) => ({ at: onsetOf(name, attempt), errorClass: kind.classOf(attempt) }));
        const tally = addFailures(incident.tally, failures);
        sightings.push({
          incident,
          tally,
          cleared: over.length === own.length,
          mustTell: kind.mustTell(tally.classes),
        });
      }
      return { sightings, more: false };
    },

    *describe(incident, now) {
      const all = yield* readIncidentAttempts(incident.id);
      const shown = all.filter(kind.shows);
      // A job can move on between two statements of a check, and a new incident needs details all the same.
      const [first, ...others] = shown.length === 0 && incident.details === null ? all : shown;
      if (!first) return null;
      return kind.describe({
        attempts: [first, ...others],
        lastCompletedStep: yield* lastStepFinished(first.id, first.endedAt ?? now),
        policies: yield* readJobPolicies(),
        runners: yield* countLiveRunners(),
        running: yield* readRunningVitals(),
        now,
      });
    },

    *describeEnd(incident, before) {
      const attempts = yield* readIncidentAttempts(incident.id);
      yield* dropIncidentAttempts(incident.id);
      return describeTroubleOver(incident.subject, before, attempts);
    },
  };
}

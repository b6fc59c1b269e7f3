import { readRunningVitals } from "../../admin/inspect/job-views.js";
import { addFailures, type Incident } from "../../alerts/incident.js";
import type { IncidentDetails } from "../../alerts/message.js";
import type { Rule, Sighting } from "../../alerts/rule.js";
import { ruleValuesFor } from "../../alerts/rule-options.js";
import type { Work } from "../../db/work.js";
import { countLiveRunners, readJobPolicies } from "../../engine/job/definitions.js";
import { isDrill } from "../../engine/job/internal-names.js";
import { awaitsItsWorker, isOver, onsetOf, type Setback, type SetbackRule } from "../../engine/settle/trouble.js";
import {
  anySetback,
  attachSetbacks,
  blameLostWorkers,
  dropIncidentSetbacks,
  dropSetbacks,
  lastStepFinished,
  noteOverdue,
  readIncidentSetbacks,
  readUnsettled,
  settleSetbacks,
} from "./trouble-queries.js";
import {
  describeLostWorkers,
  describeSetbacksOver,
  describeSlow,
  describeStuck,
  isWorthTelling,
  type SetbackFacts,
} from "./trouble-wording.js";

type Enabled = (job: { name: string; queue: string }) => boolean;

interface SetbackKind extends Pick<Rule, "newClassLabel" | "countNoun"> {
  name: SetbackRule;
  /** Notes the attempts that nothing has noted at their end. */
  gather(enabled: Enabled): Work<void>;
  subjectOf(setback: Setback): string;
  /** A new class in an open incident is news. */
  classOf(setback: Setback): string;
  /** Whether an incident with these classes is announced even if it is over by then. */
  mustTell(classes: readonly string[]): boolean;
  shows(setback: Setback): boolean;
  describe(facts: SetbackFacts): IncidentDetails;
}

const STOPPED = "stopped for a retry";

/** One incident for each job name. A job that is stopped for review is left to `dead-letters`. */
export const stuck = setbackRule({
  name: "stuck",
  newClassLabel: "Now also affected",
  countNoun: "job",
  *gather(enabled) {
    const policies = yield* readJobPolicies();
    yield* noteOverdue("stuck", (job) => enabled(job) && (policies.get(job.name)?.onStuck ?? "alert") === "alert");
  },
  subjectOf: (setback) => setback.name,
  classOf: (setback) => (setback.stopped ? STOPPED : setback.keptAt === null ? "left running" : "keeps its place"),
  mustTell: (classes) => classes.includes(STOPPED),
  shows: isWorthTelling,
  describe: describeStuck,
});

export const slow = setbackRule({
  name: "slow",
  gather: (enabled) => noteOverdue("slow", enabled),
  subjectOf: (setback) => setback.name,
  classOf: () => "slow",
  mustTell: () => false,
  shows: (setback) => setback.live !== null,
  describe: describeSlow,
});

/** One incident for all workers, so that those lost together make one message. Each further one is news. */
export const workerLost = setbackRule({
  name: "worker-lost",
  newClassLabel: "Also lost",
  gather: blameLostWorkers,
  // A drill must neither join nor mask a real loss.
  subjectOf: ({ name }) => (isDrill(name) ? name : "workers"),
  classOf: (setback) => setback.worker,
  mustTell: () => true,
  shows: () => true,
  describe: describeLostWorkers,
});

/** A rule that counts attempts, and follows each until its job has moved on. */
function setbackRule(kind: SetbackKind): Rule {
  const { name } = kind;
  return {
    name,
    newClassLabel: kind.newClassLabel,
    countNoun: kind.countNoun,
    signs: anySetback(name),

    *look(incidents, open, { rules }, now) {
      const enabled: Enabled = (job) => ruleValuesFor(rules[name], job).enabled;
      yield* kind.gather(enabled);
      const unsettled = yield* readUnsettled(name);
      const unwanted = new Set(unsettled.filter((setback) => setback.incidentId === null && !enabled(setback)));
      yield* dropSetbacks(name, [...unwanted]);
      const followed = unsettled.filter((setback) => !unwanted.has(setback) && !awaitsItsWorker(name, setback));

      const sightings: Sighting[] = [];
      for (const subject of new Set([...incidents.map((each) => each.subject), ...followed.map(kind.subjectOf)])) {
        const incident = incidents.find((each) => each.subject === subject) ?? (yield* open(subject));
        const own = followed.filter((setback) => kind.subjectOf(setback) === subject);
        sightings.push(yield* follow(kind, incident, own, now));
      }
      return { sightings, more: false };
    },

    *describe(incident, now) {
      const all = yield* readIncidentSetbacks(incident.id);
      const shown = all.filter(kind.shows);
      // A job can move on between two statements of a check, and a new incident needs details all the same.
      const [first, ...others] = shown.length === 0 && incident.details === null ? all : shown;
      if (!first) return null;
      return kind.describe({
        setbacks: [first, ...others],
        lastCompletedStep: yield* lastStepFinished(first.id, first.endedAt ?? now),
        policies: yield* readJobPolicies(),
        runners: yield* countLiveRunners(),
        running: yield* readRunningVitals(),
        now,
      });
    },

    *describeEnd(incident, before) {
      const setbacks = yield* readIncidentSetbacks(incident.id);
      yield* dropIncidentSetbacks(incident.id);
      return describeSetbacksOver(incident.subject, before, setbacks);
    },
  };
}

function* follow(kind: SetbackKind, incident: Incident, setbacks: readonly Setback[], now: number): Work<Sighting> {
  const { name } = kind;
  const fresh = setbacks.filter((setback) => setback.incidentId === null);
  const over = setbacks.filter((setback) => isOver(name, setback, now));
  yield* attachSetbacks(name, fresh, incident.id);
  yield* settleSetbacks(name, over);
  const failures = fresh.map((setback) => ({ at: onsetOf(name, setback), errorClass: kind.classOf(setback) }));
  const tally = addFailures(incident.tally, failures);
  return { incident, tally, cleared: over.length === setbacks.length, mustTell: kind.mustTell(tally.classes) };
}

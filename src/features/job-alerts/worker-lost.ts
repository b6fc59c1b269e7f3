import { formatMoment, type IncidentDetails } from "../../alerts/message.js";
import { distinct } from "../../base/collections.js";
import { counted, listSome } from "../../base/phrases.js";
import { isDrill } from "../../engine/job/internal-names.js";
import { onsetOf } from "./trouble.js";
import { describeFates, jobIdsOf, placeOf, type SetbackFacts, setbackDetails } from "./trouble-wording.js";

export function describeLostWorkers(facts: SetbackFacts): IncidentDetails {
  const { setbacks, runners, now } = facts;
  const [first] = setbacks;
  const workers = distinct(setbacks.map((setback) => setback.worker));
  const who = workers.length === 1 ? `Worker ${first.worker} was` : `${counted(workers.length, "worker")} were`;
  const silentSince = setbacks.reduce((since, setback) => Math.min(since, onsetOf("worker-lost", setback)), now);
  const place = placeOf(first.progress);
  const waiting = distinct(setbacks.filter(({ job }) => job.state === "queued").map((setback) => setback.name));
  const unserved = waiting.filter((name) => !runners.has(name) && !isDrill(name));
  return setbackDetails(facts, {
    summary:
      `${who} lost at ${formatMoment(silentSince, now)} while running ${counted(jobIdsOf(setbacks).length, "job")}: ` +
      `${listSome(distinct(setbacks.map((setback) => setback.name)))}.${place && ` Job ${first.id} was${place}.`}`,
    severity: "error",
    topError: `${listSome(workers)} crashed, froze or lost the database.`,
    firstAction:
      "Look in the worker's log and on its host for the cause, such as a lack of memory or a kill during a deploy. " +
      `For the jobs, start with: jobwarden why ${first.id}`,
    systemAction:
      `Took the jobs back. ${describeFates(setbacks)}` +
      (unserved.length > 0 ? ` No live worker runs ${listSome(unserved)}; start one: jobwarden work` : ""),
  });
}

import type { RuleName } from "../../alerts/message.js";
import { listProblems } from "./explain-status.js";

/** What `listProblems` finds, less the open incidents and what they are about. */
export function uncoveredProblems(...[census, standing, channels]: Parameters<typeof listProblems>): string[] {
  const covers = (rule: RuleName, subject: string | null) =>
    standing.openIncidents.some((incident) => incident.rule === rule && incident.subject === subject);
  const jobTypes = standing.jobTypes.map((type) => ({
    ...type,
    ...(covers("dead-letters", type.name) && { deadLetters: 0 }),
    ...(covers("no-worker", "workers") && { due: 0 }),
    ...(covers("backlog-age", type.queue) && type.workers > 0 && { oldestDueAgeMs: null }),
  }));
  const running = census.running.filter((job) => !covers("stuck", job.name));
  // Apart, because a worker's problem names all of its jobs. Both list a forgotten pause.
  const ofWorkers = listProblems(census, { workers: standing.workers, jobTypes: [], openIncidents: [] }, channels);
  const ofJobs = listProblems({ ...census, running }, { workers: [], jobTypes, openIncidents: [] }, []);
  return [...new Set([...ofWorkers, ...ofJobs])];
}

import { describePause, explainWait, switchCommand, type Told } from "../../admin/inspect/explain-holds.js";
import {
  BLOCKED_ADVICE,
  describeBlockedLoop,
  ownerAdvice,
  startWorkerAdvice,
} from "../../admin/inspect/explain-job.js";
import type { Finding, RuleName } from "../../admin/inspect/finding.js";
import { type Census, stuckJobs } from "../../admin/inspect/job-type-status.js";
import { backlogAge } from "../../admin/inspect/limit-holds.js";
import type { IncidentView } from "../../admin/inspect/status-parts.js";
import type { JobTypeStatus, Status, WorkerStatus } from "../../admin/inspect/status-view.js";
import { describeAcknowledgement } from "../../alerts/incident-step.js";
import { formatDuration } from "../../base/duration.js";
import { command, counted, moment, sentence } from "../../base/phrases.js";
import { type Limit, queuePolicyOf } from "../../engine/claim/limits/limits.js";
import { isForgotten } from "../../features/stats/rules/backlog-age.js";

type Problem = Told;

interface ChannelTrouble {
  channel: string;
  waiting: number;
  since: string;
  lastError: string | null;
}

/** Everything that needs attention, each with what to do. Alerts that nobody receives come first. */
export function listProblems(
  census: Census,
  { workers, jobTypes, openIncidents }: Pick<Status, "workers" | "jobTypes" | "openIncidents">,
  channels: readonly ChannelTrouble[],
): string[] {
  // Dead letters and the incident about them are one problem.
  const incidentOf = ({ name, deadLetters }: JobTypeStatus) =>
    openIncidents.find(({ rule, subject }) => rule === "dead-letters" && subject === name && deadLetters > 0);
  const merged = new Set(jobTypes.map(incidentOf));
  const problems = [
    ...channels.map((channel) => channelProblem(channel, census.now)),
    ...workers.flatMap((worker) => workerProblems(worker, census)),
    ...census.rules.limits.flatMap((limit) => forgottenPause(limit, census.now)),
    ...jobTypes.flatMap((type) => [...jobTypeProblems(type, census, incidentOf(type)), ...backlog(type, census)]),
    ...openIncidents.filter((incident) => !merged.has(incident)).map(incidentProblem),
  ];
  return problems.map(({ fact, next }) => `${fact} ${next}`);
}

function workerProblems({ id, blockedSince }: WorkerStatus, { running, now }: Census): Problem[] {
  if (blockedSince === null) return [];
  return [{ fact: describeBlockedLoop(id, blockedSince, running, now), next: BLOCKED_ADVICE }];
}

function forgottenPause(limit: Limit, now: number): Problem[] {
  if (!isForgotten(limit, now)) return [];
  const keep = switchCommand("pause", limit, "--for", "7d");
  return [
    {
      fact: `A pause may have been forgotten. ${describePause(limit, now)}`,
      next: `Lift it with ${switchCommand("resume", limit)}, or give it an end with ${keep}.`,
    },
  ];
}

function backlog({ name, queue, workers, oldestDueAgeMs }: JobTypeStatus, { rules, now }: Census): Problem[] {
  // Having no worker is a problem of its own.
  if (queue === null || oldestDueAgeMs === null || workers === 0) return [];
  const age = backlogAge(rules, { name, queue }, now - oldestDueAgeMs, now);
  const { maxWaitMs } = queuePolicyOf(rules, queue);
  if (age === null || age <= maxWaitMs) return [];
  const allowed = `the maxWait of the queue "${queue}" is ${formatDuration(maxWaitMs)}`;
  return [
    {
      fact: `"${name}" has a backlog: a job has been due for ${formatDuration(oldestDueAgeMs)}, and ${allowed}.`,
      next: `See what holds it with ${command("why", name)}.`,
    },
  ];
}

function jobTypeProblems(type: JobTypeStatus, census: Census, incident?: IncidentView): Problem[] {
  const { name } = type;
  const problems: Problem[] = [];
  if (type.due > 0 && type.workers === 0) {
    const oldest = `The longest wait so far is ${formatDuration(type.oldestDueAgeMs ?? 0)}.`;
    problems.push({
      fact: `"${name}" has ${counted(type.due, "due job")}, and no live worker runs it. ${oldest}`,
      next: startWorkerAdvice(name, type.queue),
    });
  }
  const [stuck] = stuckJobs(name, census);
  if (stuck) {
    problems.push({
      fact: `"${name}" has ${counted(type.stuck, "stuck job")}.`,
      next: `See where and why with ${command("why", type.stuck === 1 ? stuck.id : name)}.`,
    });
  }
  if (type.deadLetters > 0) problems.push(deadLetterProblem(type, incident));
  return problems;
}

function deadLetterProblem({ name, deadLetters, inDoubt }: JobTypeStatus, incident?: IncidentView): Problem {
  const alerted = incident && incidentProblem(incident);
  const facts = [`"${name}" has ${counted(deadLetters, "dead letter")}.`, alerted?.fact];
  const next = [
    alerted?.next,
    deadLetters > inDoubt &&
      `See the causes with ${command("dead", "list", "--name", name)}; once they are mended, run ` +
        `${command("dead", "requeue", "--name", name)}, or dismiss what should not run.`,
    inDoubt > 0 &&
      `${counted(inDoubt, "job")} stopped in a step that may have taken effect, or for another review. Find the ids with ` +
        `${command("dead", "list", "--name", name)}, and decide each with ${command("why", "ID")}.`,
  ];
  return { fact: facts.filter(Boolean).join(" "), next: next.filter(Boolean).join(" ") };
}

function incidentProblem({ id, summary, owner, firstAction, acknowledged, held }: IncidentView): Problem {
  const facts = [
    sentence(`Incident ${id} is open: ${summary}`),
    acknowledged && describeAcknowledgement(acknowledged),
    held,
  ];
  return {
    fact: facts.filter(Boolean).join(" "),
    next: sentence(`First action${owner === null ? "" : ` for ${owner}`}: ${firstAction}`),
  };
}

function channelProblem({ channel, waiting, since, lastError }: ChannelTrouble, now: number): Problem {
  const fact = `The channel "${channel}" has not received ${counted(waiting, "alert")}, waiting since ${moment(since, now)}.`;
  return lastError === null
    ? { fact, next: `Start a worker whose config has that channel: ${command("work")}.` }
    : {
        fact: `${fact} ${sentence(`Last error: ${lastError}`)}`,
        next: "Check the channel's settings and its receiver; the alerts are sent again until they arrive.",
      };
}

/** How a job type stands as a whole. */
export function explainJobType(type: JobTypeStatus, census: Census): Finding {
  const { name, queue, lastRunAt, lastSuccessAt, lastTimeoutAt } = type;
  const number = (count: number) => count.toLocaleString("en");
  const problems = jobTypeProblems(type, census);
  const holds = queue === null ? [] : explainWait({ name, queue }, type.due > 0, census);
  const facts = [
    `"${name}" has ${counted(type.waiting, "job")} waiting (${number(type.due)} due) and ${number(type.running)} running.`,
    `It is run by ${counted(type.workers, "live worker")}.`,
    lastRunAt === null ? "No run of it is on record." : `It last ran at ${moment(lastRunAt, census.now)}.`,
    ...(lastSuccessAt === null ? [] : [`It last succeeded at ${moment(lastSuccessAt, census.now)}.`]),
    ...(lastTimeoutAt === null ? [] : [`It last timed out at ${moment(lastTimeoutAt, census.now)}.`]),
    ...[...problems, ...backlog(type, census), ...holds].map(({ fact }) => fact),
  ];
  const next = [...new Set([...problems, ...holds].map((each) => each.next))];
  if (problems.length > 0) next.unshift(...ownerAdvice(census.rules.jobs.get(name)));
  else if (type.waiting + type.running === 0) next.push("If one should be under way, check the code that enqueues it.");
  return { jobId: null, facts, next };
}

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

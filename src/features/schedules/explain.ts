import type { Finding } from "../../admin/inspect/finding.js";
import { newProblem, type Problem } from "../../admin/inspect/finding.js";
import { type Cadence, describeCadence } from "../../base/cadence.js";
import { command, counted, isoTime, listSome, moment, sentence } from "../../base/phrases.js";
import { causePhrases } from "./tick.js";
import type { ScheduleDetails, ScheduleView, TickView } from "./view.js";

const START_ADVICE = `Start a worker with ${command("work")}, or a watchdog with ${command("watch")}.`;

export function cadenceOf({ cron, timeZone, everyMs }: ScheduleView): Cadence {
  return everyMs === null ? { cron: cron as string, timeZone: timeZone as string } : { everyMs };
}

export function explainSchedule(schedule: ScheduleDetails, now: number): Finding {
  const { name, job, lastSuccessAt, ticks } = schedule;
  const { fact, next } = standingOf(schedule, now);
  const missed = ticks.find((tick) => tick.missed !== null);
  const skipped = ticks.find((tick) => tick.skipped !== null && tick.missed === null);
  const waiting = ticks.filter((tick) => tick.state === "waiting").length;
  const facts = [
    `The schedule "${name}" runs "${job}": ${describeCadence(cadenceOf(schedule))}. ${fact}`,
    lastSuccessAt === null ? "It has never succeeded." : `It last succeeded at ${moment(lastSuccessAt, now)}.`,
    missed?.missed && `It missed ${describeTicks(missed, now)}, because ${causePhrases[missed.missed]}.`,
    skipped?.skipped && `It skipped ${describeTicks(skipped, now)}, because ${causePhrases[skipped.skipped]}.`,
    waiting > 0 && `${counted(waiting, "tick")} ${waiting === 1 ? "waits" : "wait"} for the run before.`,
  ];
  const history = ticks.length > 0 ? [`To see its ticks: ${command("schedules", "show", name)}.`] : [];
  return { jobId: null, facts: facts.filter((each) => typeof each === "string"), next: [...next, ...history] };
}

export function explainUnpublished(name: string): Finding {
  const fact = `The schedule "${name}" is in the config, but no worker or watchdog has started with it yet.`;
  return { jobId: null, facts: [fact], next: [START_ADVICE] };
}

function standingOf({ name, state, pause, nextRunAt, graceMs }: ScheduleView, now: number) {
  if (pause && state === "paused") {
    const reason = pause.reason === null ? "" : ` ${sentence(`Reason: ${pause.reason}`)}`;
    const fact = `It was paused by ${pause.by} at ${moment(pause.since, now)}.${reason}`;
    return { fact, next: [`To lift the pause: ${command("schedules", "resume", name)}.`] };
  }
  if (nextRunAt === null) {
    return {
      fact: "It has left the config, and so has stopped.",
      next: ["To start it again, put it back and deploy."],
    };
  }
  return isOverdue(Date.parse(nextRunAt), graceMs, now)
    ? { fact: `It was due at ${moment(nextRunAt, now)}, and nothing has made its job.`, next: [START_ADVICE] }
    : { fact: `Its next run is due at ${moment(nextRunAt, now)}.`, next: [] };
}

function describeTicks({ at, lastAt, count, atLeast }: TickView, now: number): string {
  if (count === 1) return `the tick at ${moment(at, now)}`;
  return `${atLeast ? "at least " : ""}${counted(count, "tick")} up to ${moment(lastAt, now)}`;
}

/** Its next tick is past its grace, and no process has dealt with it. */
export function isOverdue(nextAt: number, graceMs: number, now: number): boolean {
  return nextAt + graceMs <= now;
}

/** One problem for all that are overdue, oldest first. With every process down no incident can open, so it has no subject. */
export function judgeOverdue(overdue: readonly { name: string; nextAt: number }[], now: number): Problem | null {
  const [oldest] = overdue;
  if (!oldest) return null;
  const names = listSome(overdue.map(({ name }) => `"${name}"`));
  const who = overdue.length === 1 ? `The schedule ${names} has` : `The schedules ${names} have`;
  const fact = `${who} missed runs since ${moment(isoTime(oldest.nextAt), now)}: nothing is running that makes the jobs.`;
  return newProblem("missed-run", null, { fact, next: START_ADVICE });
}

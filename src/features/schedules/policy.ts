import { type Conditions, countRunners } from "../../admin/inspect/job-type-status.js";
import { fullWorkers, holdsOn, type JobType } from "../../admin/inspect/limit-holds.js";
import type { SchedulePolicy } from "./options.js";
import {
  type Deadline,
  type DueTicks,
  isGoing,
  newTick,
  onlyTick,
  openDeadline,
  type Tick,
  type TickCause,
} from "./tick.js";

/** The most ticks of one schedule that wait to run. Beyond it the oldest are skipped. */
export const MAX_PENDING = 100;

export const NO_OBSTACLE: Obstacle = { cause: "no-worker", lasts: false };

/** What keeps a job type from starting just now. */
interface Obstacle {
  cause: TickCause;
  /** False for one that can be gone in a moment, such as a full cap. */
  lasts: boolean;
}

interface TickSituation {
  policy: SchedulePolicy;
  /** The ticks that wait, have an unsettled job or have a deadline, as they stand now, oldest first. */
  open: readonly Tick[];
  due: DueTicks | null;
  /** A person asks for a run. */
  manual: boolean;
  /** Set while the schedule is stopped: no tick runs, and none is missed. */
  stopped: "schedule-paused" | "schedule-retired" | null;
  /** The stop begins now, so the deadlines that have passed still count. */
  stopsNow: boolean;
  obstacle: Obstacle;
  /** Jobs that cannot be withdrawn, because a worker is just claiming them. */
  claimed: ReadonlySet<string>;
  now: number;
}

export interface TickPlan {
  /** What the open ticks and the new ones become. One that is `enqueued` and has no `jobId` needs its job made. */
  ticks: Tick[];
  /** Jobs that never started and are to be cancelled. */
  withdrawn: string[];
  /** How many ticks were skipped just now. */
  skipped: number;
  /** Those that were missed just now, oldest first. */
  misses: Tick[];
}

const lastingHolds = { pause: "queue-paused", window: "window-closed", breaker: "breaker-open" } as const;

export function obstacleTo(job: JobType, conditions: Conditions): Obstacle {
  const { rules, handlers, load, now } = conditions;
  if (countRunners(job.name, conditions) === 0) return { cause: "no-worker", lasts: true };
  const type = rules.jobs.get(job.name) ?? job;
  const [hold] = holdsOn(rules, type, load, now);
  if (hold?.kind === "pause" || hold?.kind === "window" || hold?.kind === "breaker") {
    return { cause: lastingHolds[hold.kind], lasts: true };
  }
  // A worker with a free slot that takes no job has died, and its lease has yet to run out.
  return hold || fullWorkers(rules, type, handlers, load) ? { cause: "busy", lasts: false } : NO_OBSTACLE;
}

/** The one decision on which ticks of a schedule run, wait, are skipped and count as missed. */
export function planTicks(situation: TickSituation): TickPlan {
  const { policy, due, manual, stopped, stopsNow, obstacle, claimed, now } = situation;
  const earlier = due?.earlier ? [newTick(due.earlier)] : [];
  const arrivals = (due?.recent ?? []).map((at) => newTick(onlyTick(at)));
  if (manual) arrivals.push(newTick(onlyTick(now), true));
  const ticks = [...situation.open.map((tick) => ({ ...tick })), ...earlier, ...arrivals];
  const plan: TickPlan = { ticks, withdrawn: [], skipped: 0, misses: [] };

  const started = (tick: Tick) => isGoing(tick) || (tick.jobId !== null && claimed.has(tick.jobId));
  const going = ticks.some(started);
  // A run that a person asked for is an extra one, so a tick waits behind it and is never skipped in its favour.
  const regularGoing = ticks.some((tick) => !tick.manual && started(tick));
  const pending = () =>
    ticks.filter((tick) => !tick.manual && (tick.state === "waiting" || (tick.state === "enqueued" && !started(tick))));
  const late = (tick: Tick) => now >= tick.at + policy.graceMs;
  const causeFor = (tick: Tick): TickCause => {
    if (tick.id === null && late(tick)) return "nothing-running";
    // A run whose retry has no worker is still going too, but that is not what people need to hear.
    const behindRun = going && tick.state === "waiting" && policy.overlap !== "allow" && !obstacle.lasts;
    return behindRun ? "overlap" : obstacle.cause;
  };
  const skip = (tick: Tick, cause = causeFor(tick)): void => {
    if (tick.jobId !== null) plan.withdrawn.push(tick.jobId);
    Object.assign(tick, { state: "skipped", skipped: cause });
    plan.skipped += tick.count;
  };

  const excuse = stopsNow ? null : stopped;
  for (const span of earlier) skip(span, excuse ?? "nothing-running");
  if (stopped) {
    for (const tick of pending())
      if (tick.state === "waiting") skip(tick, stopsNow && late(tick) ? causeFor(tick) : stopped);
  } else {
    // With "queue", waiting behind the schedule's own runs is intended, and no case for catchUp.
    const heldUp = (tick: Tick) => policy.overlap !== "queue" || obstacle.lasts || tick.id === null;
    for (const tick of pending()) {
      // A late tick is a catch-up, and waits for a run that the outage has left unfinished.
      const overlaps = policy.overlap === "skip" && regularGoing && tick.id === null && !late(tick);
      if (overlaps || (policy.catchUp === "none" && late(tick) && heldUp(tick))) skip(tick);
    }
    // So that ticks made with no worker to run them come to the same as ticks that nobody was there to make.
    if (policy.catchUp !== "all" && arrivals.some((tick) => !tick.manual && tick.state === "waiting")) {
      const stale = (tick: Tick) => policy.overlap === "skip" || obstacle.lasts || (late(tick) && heldUp(tick));
      for (const tick of pending()) if (tick.id !== null && stale(tick)) skip(tick);
    }
    for (const tick of pending().slice(0, -MAX_PENDING)) skip(tick);
  }

  const starts = ticks.flatMap((tick) => tick.startedAt ?? []);
  for (const tick of ticks.filter((each) => each.checkAt !== null)) {
    const deadline = excuse ? null : openDeadline(tick, policy, starts);
    tick.checkAt = !stopped && deadline && deadline.at > now ? deadline.at : null;
    if (!deadline || deadline.at > now) continue;
    tick.missed = tick.skipped ?? failureOf(tick, deadline) ?? causeFor(tick);
    plan.misses.push({ ...tick });
  }

  const waiting = ticks.filter((tick) => tick.state === "waiting");
  const free = policy.overlap === "allow" ? waiting.length : Number(!ticks.some((tick) => tick.state === "enqueued"));
  for (const tick of waiting.slice(0, free)) tick.state = "enqueued";
  return { ...plan, ticks: joinSkips(ticks) };
}

function failureOf(tick: Tick, deadline: Deadline): TickCause | null {
  if (tick.outcome === "dead") return "failed";
  return deadline.of === "finish" ? "unfinished" : null;
}

/** Ticks skipped in a row share a record and the deadline of the first, so that open records stay few. */
function joinSkips(ticks: readonly Tick[]): Tick[] {
  const joined: Tick[] = [];
  for (const tick of ticks) {
    const last = joined.at(-1);
    const alike =
      last?.skipped && last.skipped === tick.skipped && last.missed === tick.missed && !last.checkAt === !tick.checkAt;
    if (!alike) {
      joined.push(tick);
      continue;
    }
    const atLeast = last.atLeast || tick.atLeast;
    Object.assign(last, { lastAt: tick.lastAt, count: last.count + tick.count, atLeast, jobId: null });
  }
  return joined;
}

import { ALONE_RANK, type ClaimAnswer, type DueLane, type LanePosition, type LaneRequest } from "./claim.js";
import { scopeKey } from "./limits/limits.js";

/** More than this in one request costs more to send than a second request would. */
const MAX_LANES = 16;

interface Position {
  runAt: number;
  id: string;
}

interface Lane {
  name: string;
  rank: number;
  /** No waiting job is known before this. Claims start here, and so skip the remains of the jobs already taken. */
  from: Position;
  /** The earliest job heard of since the lane was last offered, which that claim may not have seen. */
  heard: Position;
  /** The same for the offer before the last. */
  heardEarlier: Position;
  heardAtTick: number;
  lastRequested: number;
  lastAnswered: number;
  servedAtTick: number;
  servedAt: number;
  /** Since when it has been due without getting a job by its own standing. */
  passedOverSince: number | null;
  /** A gate that let too few through, and when it is worth asking again. A survey ends every hold. */
  hold: { limiter: string; until: number } | null;
  afterKey: string;
  /** The search for a key with room has passed the last key, and has found nothing since. */
  wrapped: boolean;
}

/** What the worker's limits and slots say about a job type at this moment. */
interface Outlook {
  /** Null while its jobs may not start at all. */
  queuePriority(name: string): number | null;
  hasFreeSlot(name: string, rank: number): boolean;
}

const NEVER: Position = { runAt: Number.POSITIVE_INFINITY, id: "0" };
const unknownLane = {
  from: NEVER,
  heard: NEVER,
  heardEarlier: NEVER,
  heardAtTick: 0,
  lastRequested: 0,
  lastAnswered: 0,
  servedAtTick: 0,
  servedAt: 0,
  passedOverSince: null,
  hold: null,
  afterKey: "",
  wrapped: false,
};

export function comparePositions(a: Position, b: Position): number {
  return a.runAt - b.runAt || a.id.length - b.id.length || (a.id < b.id ? -1 : Number(a.id > b.id));
}

function earlier(a: Position, b: Position): Position {
  return comparePositions(a, b) <= 0 ? a : b;
}

function readyAt(lane: Lane): number {
  return Math.max(lane.from.runAt, lane.hold?.until ?? 0);
}

/**
 * What one worker believes about where jobs wait. Hints and surveys move a lane's position back and claims move it
 * forward. A wrong belief costs an empty claim or a wait for the next survey, never a job.
 */
export class Lanes {
  readonly #lanes = new Map<string, Lane>();
  #tick = 0;
  /** Jobs started while some lane was starved, less those that a promotion has made up for. Null while none is. */
  #startsOwed: number | null = null;

  /** Take this before a survey and hand it to `surveyed`, which must not undo what was heard in between. */
  get tick(): number {
    return this.#tick;
  }

  hear({ name, rank, runAt, id }: LanePosition): void {
    const key = `${rank} ${name}`;
    const lane: Lane = this.#lanes.get(key) ?? { name, rank, ...unknownLane };
    lane.from = earlier(lane.from, { runAt, id });
    lane.heard = earlier(lane.heard, { runAt, id });
    lane.heardAtTick = ++this.#tick;
    this.#lanes.set(key, lane);
  }

  polled(heads: readonly LanePosition[], tick: number): void {
    for (const lane of this.#lanes.values()) {
      lane.hold = null;
      if (lane.heardAtTick <= tick) lane.from = NEVER;
    }
    for (const head of heads) this.hear(head);
    for (const [key, lane] of this.#lanes) {
      if (lane.from === NEVER) this.#lanes.delete(key);
    }
  }

  /** Lets the lanes that wait for a job to end at these gates try again. */
  reopen(isOpened: (limiter: string) => boolean): void {
    for (const lane of this.#lanes.values()) {
      if (lane.hold?.until === Number.POSITIVE_INFINITY && isOpened(lane.hold.limiter)) lane.hold = null;
    }
  }

  /** Whether a job that must run alone could start. */
  hasSuspect(now: number, { queuePriority }: Pick<Outlook, "queuePriority">): boolean {
    return [...this.#lanes.values()].some(
      (lane) => lane.rank === ALONE_RANK && readyAt(lane) <= now && queuePriority(lane.name) !== null,
    );
  }

  /** The lanes to claim from: those of higher standing first, and those of equal standing in turns. */
  request(now: number, outlook: Outlook, slots: number): DueLane[] {
    const due: { lane: Lane; effectivePriority: number; max: number }[] = [];
    for (const lane of this.#lanes.values()) {
      const priority = lane.from.runAt <= now ? outlook.queuePriority(lane.name) : null;
      lane.passedOverSince = priority === null ? null : (lane.passedOverSince ?? now);
      if (priority === null || readyAt(lane) > now || !outlook.hasFreeSlot(lane.name, lane.rank)) continue;
      due.push({
        lane,
        effectivePriority: effectivePriorityOf(priority, lane.rank),
        max: lane.rank === ALONE_RANK ? 1 : slots,
      });
    }
    const inTurn = ({ lane: a }: { lane: Lane }, { lane: b }: { lane: Lane }) =>
      a.servedAtTick - b.servedAtTick || comparePositions(a.from, b.from);
    const highest = Math.max(...due.map((each) => each.effectivePriority));
    const [starved] = due
      .filter(
        ({ lane, effectivePriority }) =>
          effectivePriority < highest && now - (lane.passedOverSince ?? now) >= STARVED_AFTER_MS,
      )
      .sort(inTurn);
    if (due.length > 0) this.#startsOwed = starved ? (this.#startsOwed ?? 0) : null;
    const promotions = Math.floor((this.#startsOwed ?? 0) / STARTS_PER_PROMOTION);
    const requested = due
      .map((each) =>
        each === starved && promotions > 0 ? { ...each, effectivePriority: PROMOTED, max: promotions } : each,
      )
      .sort((a, b) => b.effectivePriority - a.effectivePriority || inTurn(a, b))
      .filter(({ lane }, index) => lane.rank !== ALONE_RANK || index === 0)
      .slice(0, MAX_LANES);
    return requested.map(({ lane, effectivePriority, max }) => {
      lane.heardEarlier = lane.heard;
      lane.heard = NEVER;
      const unservedMs = now - Math.max(lane.servedAt, lane.passedOverSince ?? now);
      const { name, rank, from, afterKey } = lane;
      const agedPriority = agedPriorityOf(effectivePriority, unservedMs);
      return {
        name,
        rank,
        runAt: from.runAt,
        id: from.id,
        serial: ++lane.lastRequested,
        max,
        effectivePriority,
        agedPriority,
        afterKey,
      };
    });
  }

  /** `claimed` must be in the order of lane and position. */
  answered(requested: readonly LaneRequest[], { now, claimed, dry, held, keyed }: ClaimAnswer): void {
    const laneAt = (index: number) => this.#lanes.get(`${requested[index]?.rank} ${requested[index]?.name}`);
    const reached = new Map<number, Position>();
    const counts = new Map<number, number>();
    for (const job of claimed) {
      reached.set(job.lane, job);
      counts.set(job.lane, (counts.get(job.lane) ?? 0) + 1);
    }
    for (const head of keyed) reached.set(head.lane, head);
    for (const { lane, nextRunAt } of dry)
      reached.set(lane, nextRunAt === null ? NEVER : { runAt: nextRunAt, id: "0" });

    for (const [index, position] of reached) {
      const lane = laneAt(index);
      if (!lane) continue;
      advance(lane, (requested[index] as LaneRequest).serial, position);
      lane.hold = null;
      this.#noteServed(lane, counts.get(index) ?? 0, requested[index]?.effectivePriority === PROMOTED, now);
    }
    for (const { lane: index, afterKey } of keyed) {
      const lane = laneAt(index);
      if (lane) searchedKeys(lane, afterKey, counts.has(index));
    }
    for (const { lane: index, limiter, until } of held) {
      const { name, rank } = requested[index] as LaneRequest;
      // The same gate would hold the name's lower lanes, and there can be hundreds.
      for (const lane of this.#lanes.values()) {
        if (lane.name === name && lane.rank <= rank) lane.hold = { limiter, until: until ?? Number.POSITIVE_INFINITY };
      }
    }
  }

  /** When the next lane that is not yet due, or waits for a token, will be ready; Infinity if none is known. */
  nextDueAt(now: number): number {
    let next = Number.POSITIVE_INFINITY;
    for (const lane of this.#lanes.values()) {
      if (readyAt(lane) > now) next = Math.min(next, readyAt(lane));
    }
    return next;
  }

  /** When a rate lets the next job through that is due already; Infinity if none waits for a token. */
  nextTokenAt(): number {
    return Math.min(...[...this.#lanes.values()].map((lane) => lane.hold?.until ?? Number.POSITIVE_INFINITY));
  }

  /** The lane had its chance, whether or not it had a job that could take it. */
  #noteServed(lane: Lane, count: number, promoted: boolean, now: number): void {
    lane.servedAt = now;
    if (count > 0) lane.servedAtTick = ++this.#tick;
    if (!promoted || count === 0) lane.passedOverSince = null;
    if (this.#startsOwed !== null) this.#startsOwed += promoted ? -count * STARTS_PER_PROMOTION : count;
  }
}

/** Moves the lane to where a claim got to, but not past a job that the claim may not have seen. */
function advance(lane: Lane, serial: number, reached: Position): void {
  // Overtaken by a later claim, or made before a survey dropped the lane.
  if (serial <= lane.lastAnswered || serial > lane.lastRequested) return;
  lane.lastAnswered = serial;
  const heard = serial === lane.lastRequested ? lane.heard : earlier(lane.heard, lane.heardEarlier);
  lane.from = earlier(heard, reached === NEVER ? NEVER : { runAt: reached.runAt, id: reached.id });
}

/** The lane waits once every key has been looked at: in one claim, or in several that found nothing. */
function searchedKeys(lane: Lane, afterKey: string | null, found: boolean): void {
  const allSeen = afterKey === null && (lane.afterKey === "" || (lane.wrapped && !found));
  lane.wrapped = !allSeen && (afterKey === null || (lane.wrapped && !found));
  lane.afterKey = afterKey ?? "";
  // A job heard of meanwhile may have a key with room.
  if (allSeen && lane.heard === NEVER)
    lane.hold = { limiter: scopeKey({ kind: "job", name: lane.name }), until: Number.POSITIVE_INFINITY };
}

// Standing orders all lanes on one scale: by the queue's priority first, and then by the job's.

const PRIORITIES = 2 ** 16;

/** A lane that has been passed over for this long gets one start after every nine, until it is served in its turn. */
export const STARVED_AFTER_MS = 30_000;
export const STARTS_PER_PROMOTION = 9;

/** The standing of a starved lane whose start has come. Only a job that must run alone is above it. */
export const PROMOTED = PRIORITIES ** 2;

/** Lanes of equal standing on different workers change places at a shared limit no faster than this. */
const TURN_MS = 1_000;

export function effectivePriorityOf(queuePriority: number, rank: number): number {
  return rank === ALONE_RANK ? PROMOTED + 1 : queuePriority * PRIORITIES + rank;
}

/** Up to which standing other lanes must leave a place at a shared limit: lower ones at once, then equal ones, then all. */
export function agedPriorityOf(effectivePriority: number, unservedMs: number): number {
  if (unservedMs >= STARVED_AFTER_MS) return PROMOTED;
  return unservedMs >= TURN_MS ? effectivePriority : effectivePriority - 0.5;
}

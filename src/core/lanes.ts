import { ALONE_RANK, type Exchanged, type LanePosition } from "./claim.js";

/** More than this in one request costs more to send than a second request would. */
const MAX_OFFERED = 16;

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
  heardAtTick: number;
  servedAtTick: number;
}

const NEVER: Position = { runAt: Number.POSITIVE_INFINITY, id: "0" };

export function comparePositions(a: Position, b: Position): number {
  return a.runAt - b.runAt || a.id.length - b.id.length || (a.id < b.id ? -1 : Number(a.id > b.id));
}

function earlier(a: Position, b: Position): Position {
  return comparePositions(a, b) <= 0 ? a : b;
}

/**
 * What one worker believes about where jobs wait. Hints and surveys move a lane's position back and claims move it
 * forward. A wrong belief costs an empty claim or a wait for the next survey, never a job.
 */
export class Lanes {
  readonly #lanes = new Map<string, Lane>();
  #tick = 0;

  /** Take this before a survey and hand it to `surveyed`, which must not undo what was heard in between. */
  get tick(): number {
    return this.#tick;
  }

  hear({ name, rank, runAt, id }: LanePosition): void {
    const key = `${rank} ${name}`;
    const lane = this.#lanes.get(key) ?? { name, rank, from: NEVER, heard: NEVER, heardAtTick: 0, servedAtTick: 0 };
    lane.from = earlier(lane.from, { runAt, id });
    lane.heard = earlier(lane.heard, { runAt, id });
    lane.heardAtTick = ++this.#tick;
    this.#lanes.set(key, lane);
  }

  surveyed(heads: readonly LanePosition[], tick: number): void {
    for (const lane of this.#lanes.values()) {
      if (lane.heardAtTick <= tick) lane.from = NEVER;
    }
    for (const head of heads) this.hear(head);
    for (const [key, lane] of this.#lanes) {
      if (lane.from === NEVER) this.#lanes.delete(key);
    }
  }

  /** Whether a job that must run alone is due. */
  hasSuspect(now: number): boolean {
    return [...this.#lanes.values()].some((lane) => lane.rank === ALONE_RANK && lane.from.runAt <= now);
  }

  /** The lanes to claim from: higher ranks first, and names of one rank in turns. */
  offer(now: number, accepts: (name: string, rank: number) => boolean): LanePosition[] {
    const due = [...this.#lanes.values()]
      .filter((lane) => lane.from.runAt <= now && accepts(lane.name, lane.rank))
      .sort((a, b) => b.rank - a.rank || a.servedAtTick - b.servedAtTick || comparePositions(a.from, b.from))
      .filter((lane, index) => lane.rank !== ALONE_RANK || index === 0)
      .slice(0, MAX_OFFERED);
    for (const lane of due) lane.heard = NEVER;
    return due.map(({ name, rank, from }) => ({ name, rank, ...from }));
  }

  /** `claimed` must be in the order of lane and position. */
  answered(offered: readonly LanePosition[], { claimed, dry }: Exchanged): void {
    const reached = new Map<number, Position>();
    for (const job of claimed) reached.set(job.lane, job);
    const served = new Set(reached.keys());
    for (const { lane, nextRunAt } of dry)
      reached.set(lane, nextRunAt === null ? NEVER : { runAt: nextRunAt, id: "0" });
    for (const [index, position] of reached) {
      const lane = this.#lanes.get(`${offered[index]?.rank} ${offered[index]?.name}`);
      if (!lane) continue;
      lane.from = earlier(lane.heard, position === NEVER ? NEVER : { runAt: position.runAt, id: position.id });
      if (served.has(index)) lane.servedAtTick = ++this.#tick;
    }
  }

  /** When the next lane that is not yet due will be; Infinity if none is known. */
  nextDueAt(now: number): number {
    let next = Number.POSITIVE_INFINITY;
    for (const { from } of this.#lanes.values()) {
      if (from.runAt > now) next = Math.min(next, from.runAt);
    }
    return next;
  }
}

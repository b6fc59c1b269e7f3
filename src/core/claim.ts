import type { Timeouts } from "./job-policy.js";

/**
 * Waiting jobs of one name and rank form a lane: one range of the claim index, ordered by run time and id.
 * A claim reads only the lanes it is offered, so jobs that a worker cannot run cost it nothing.
 */
export interface LanePosition {
  name: string;
  /** The job's priority, unless it must run alone. */
  rank: number;
  runAt: number;
  id: string;
}

/** Above every priority. A job gets this rank when it may be what keeps crashing its worker. */
export const ALONE_RANK = 100_000;

export interface LaneOffer extends LanePosition {
  queue: string;
  version: number;
  timeouts: Timeouts;
  /** The most to take from this lane. */
  max: number;
}

/** Free slots: those that only one queue may fill, and those open to all. */
export interface Room {
  own: ReadonlyMap<string, number>;
  shared: number;
}

/** Names one attempt for ever. A worker's id is random and it never uses a claim number twice. */
export interface Fence {
  id: string;
  worker: string;
  claim: number;
}

export interface Success extends Fence {
  result: string | null;
}

export interface Exchange {
  worker: string;
  claim: number;
  successes: readonly Success[];
  /** Earlier claims with no job left once these successes are recorded. */
  spentClaims: readonly number[];
  /** In the order in which they are served. */
  lanes: readonly LaneOffer[];
  room: Room;
}

export interface ClaimedJob {
  /** The index of its lane in the request. */
  lane: number;
  id: string;
  uuid: string;
  input: string;
  secrets: string | null;
  refs: string | null;
  attempts: number;
  runAt: number;
  /** 1 when an earlier attempt left something in the journal. */
  journaled: number;
}

export interface Exchanged {
  now: number;
  /** False once the worker has been declared lost. It then gets no jobs. */
  alive: boolean;
  /** In no particular order. */
  claimed: ClaimedJob[];
  /** Lanes with no due job left, and when their next one is due. */
  dry: { lane: number; nextRunAt: number | null }[];
  /** Successes that were refused, because the attempt no longer held its job. */
  refused: string[];
}

export interface Survey {
  now: number;
  /** The first waiting job of each lane. */
  lanes: LanePosition[];
  held: { id: string; claim: number }[];
}

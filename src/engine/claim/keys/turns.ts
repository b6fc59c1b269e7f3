import { HOUR, SECOND } from "../../../base/duration.js";
import { type Bucket, bucketOf } from "../../../base/token-bucket.js";
import type { JobPolicy } from "../../job/job-policy.js";
import { isParked } from "./parking.js";

// What a key gets at its turn, and when its next one is. SQLite's claim runs this code, and postgres-turns.ts has the same
// rules in SQL.

/** A key that waits for something is woken when that is over. Should that ever be missed, it is looked at after this long. */
export const LOOK_AGAIN_MS = HOUR;
/** The same for what wakes nobody: a job that another transaction has locked, or a probe that is under way. */
export const LOOK_SOON_MS = SECOND;

/** What each key of a job type must pass. */
export interface KeyLimits {
  cap: number | null;
  bucket: Bucket | null;
  ordered: boolean;
  /** A dead letter holds the later jobs of its key. */
  stopsAtDead: boolean;
}

/** For jobs that are still parked when their type no longer has `perKey`. */
export const NO_KEY_LIMITS: KeyLimits = { cap: null, bucket: null, ordered: false, stopsAtDead: false };

/** Why a turn was put off. These names are stored. */
export type WaitsFor = "hold" | "order" | "token" | "moment" | "group";

export interface Turn {
  rank: number;
  at: number;
  waitsFor: WaitsFor | null;
}

/** How a key stands at its turn in one lane. */
export interface KeyAtTurn {
  running: number;
  heldUntil: number;
  probing: boolean;
  tokens: number;
  /** In order only: the ranks of its two oldest unfinished jobs, and whether an older dead letter holds them. */
  oldestRanks: readonly number[];
  behindDead: boolean;
}

export function keyLimitsOf(policy: JobPolicy | undefined): KeyLimits | null {
  if (policy === undefined || policy.perKey === null) return null;
  const { perKey, keyRate, ordered } = policy;
  return {
    cap: perKey || null,
    bucket: keyRate ? bucketOf(keyRate) : null,
    ordered: ordered !== undefined,
    stopsAtDead: ordered?.skipDead === false,
  };
}

/** A key gets more than one start only when every key that is waiting gets as many. */
export function shareOf(wanted: number, keys: number): number {
  return Math.max(1, Math.floor(wanted / keys));
}

/** How many of its jobs in the lane of this rank may start now. */
export function roomOf(key: KeyAtTurn, limits: KeyLimits, lane: { rank: number; share: number; now: number }): number {
  if (key.heldUntil > lane.now || key.behindDead || (limits.ordered && key.oldestRanks[0] !== lane.rank)) return 0;
  const cap = key.probing ? 1 : (limits.cap ?? Number.POSITIVE_INFINITY);
  return Math.max(0, Math.min(lane.share, cap - key.running, Math.floor(key.tokens)));
}

/** What a claim has done at a key's turn. */
export interface TurnTaken {
  rank: number;
  now: number;
  room: number;
  started: number;
  /** The lane has further jobs of the key. */
  more: boolean;
  /** With `collect`: when its next call is ready, if it has room for one. */
  readyAt?: number | undefined;
}

/** The key's next turns: one in this lane if it has more jobs there, and one in the lane of the job that is next in order. */
export function nextTurns(key: KeyAtTurn, limits: KeyLimits, taken: TurnTaken): Turn[] {
  const { rank, now, started, more } = taken;
  const nextRank = key.behindDead ? undefined : key.oldestRanks[started];
  const elsewhere = nextRank !== undefined && nextRank !== rank && isParked(nextRank);
  return [
    ...(more ? [{ rank, ...nextInLane(key, limits, taken, limits.ordered && nextRank !== rank) }] : []),
    ...(elsewhere ? [{ rank: nextRank, at: now, waitsFor: null }] : []),
  ];
}

function nextInLane(key: KeyAtTurn, { bucket }: KeyLimits, taken: TurnTaken, behind: boolean): Omit<Turn, "rank"> {
  const { now, room, started, readyAt = now } = taken;
  const tokens = key.tokens - started;
  if (key.heldUntil > now) return { at: Math.min(key.heldUntil, now + LOOK_AGAIN_MS), waitsFor: "hold" };
  if (behind) return { at: now + LOOK_AGAIN_MS, waitsFor: "order" };
  if (bucket && tokens < 1) return { at: Math.ceil(now + (1 - tokens) * bucket.everyMs), waitsFor: "token" };
  if (readyAt > now) return { at: readyAt, waitsFor: "group" };
  if (key.probing || started < room) return { at: now + LOOK_SOON_MS, waitsFor: "moment" };
  return { at: now, waitsFor: null };
}

/** When a bucket is sure to be full again. It changes once an hour at most, which spares its index. */
export function forgetAt({ everyMs, capacity }: Bucket, now: number): number {
  return Math.ceil((now + everyMs * capacity) / HOUR) * HOUR;
}

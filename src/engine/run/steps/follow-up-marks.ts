/*
 * A retry asks for its follow-up jobs again, and each must be made once. They are told apart by what they hold, and not by
 * their turn: a retry that skips what is done asks in another order, and counting calls would drop jobs without a trace.
 *
 * Example: the first attempt asked for { order: 7, at: <now> }. The retry's
 *   { order: 7, at: <now> }       is the same job, since times are compared by their distance from the present;
 *   { order: 8, at: <now> }       is a new one.
 * With { order: 7, nonce: <random> } and another nonce on the retry nobody can tell, so a person is asked. But where
 * several have already been made that differ only in such a value, it is what tells them apart, and so is content.
 */

import { DAY, MINUTE, SECOND } from "../../../base/duration.js";
import type { Enqueued } from "../../job/new-job.js";
import { digest } from "./journal.js";

/** Three digests of a follow-up, from the strictest to the loosest. */
export interface Marks {
  exact: string;
  /** With its times counted from the moment of asking. */
  steady: string;
  /** Without its readings of the clock and its random values. */
  shape: string;
}

/** A follow-up that this attempt asks for. */
export interface Request extends Marks {
  /** Its marks under each former name of its job. */
  formerly: readonly Marks[];
}

/** A follow-up that an earlier attempt has made. */
export interface EarlierFollowUp {
  /** Its exact mark, a space, and a number that tells equal ones apart. Then `HELD`, if it was held for review. */
  fingerprint: string;
  jobId: string;
  /** Counts the parent's follow-ups from 1. Format 1 has 0. */
  position: number;
  step: string | null;
  /** JSON of `FollowUpTrail`. Format 1 has none. */
  trail: string | null;
}

export interface EarlierFollowUps {
  /** Those since the last snooze. */
  followUps: EarlierFollowUp[];
  snoozes: number;
  /** Of all that the job has made. */
  lastPosition: number;
}

/** A stored format. */
export interface FollowUpTrail extends Omit<Marks, "exact"> {
  /** How often the parent had snoozed. */
  snoozes: number;
  /** The job's name, if it was asked for outside steps. */
  loose?: string | undefined;
  /** Its key was taken, so it was answered with `created: false`. */
  duplicate?: true;
}

/** What an attempt is to do about a follow-up that it asks for. */
interface Match {
  fingerprint: string;
  position: number;
  /** The job that it may be a repeat of. */
  twin: string | null;
  /** What it has used up. */
  earlier: EarlierFollowUp | undefined;
}

/** An ISO time, or epoch seconds or milliseconds of this century. */
const TIME = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,9})?Z|(?<![\d.])[1-4]\d{9}(?:\d{3}|\.\d{1,6})?(?!\d)/g;
/** A field such as `id` or `orderId` names a record, however random its value looks. A `requestId` names only the call. */
const RECORD_ID = /"(?!request|trace|correlation)(?:\w{0,40}(?:Id|ID|_id)|id)":"[^"]{0,80}"/;
const RANDOM = /0\.\d{10,24}|[\w-]{8,128}/;
const VARYING = new RegExp(`(${RECORD_ID.source})|(${TIME.source})|${RANDOM.source}`, "g");
const TIME_ALLOWANCE_MS = 1.5 * SECOND;
const CLOCK_REACH_MS = 400 * DAY;
const HELD = " held";

/** `text` is all that the handler gave for the job. The times are those of the attempt, by each clock that the handler has. */
export function looseMarks(text: string, ...times: { startedAt: number; now: number }[]): Omit<Marks, "exact"> {
  const steady = text.replace(TIME, (time) => times.map((each) => fromNow(time, each)).find(Boolean) ?? time);
  const shape = text.replace(VARYING, (found, recordId?: string, time?: string) =>
    !recordId && (time ? times.some(({ now }) => mayBeFromClock(instantOf(time), now)) : looksRandom(found))
      ? "?"
      : found,
  );
  return { steady: digest(steady, 22), shape: digest(shape, 22) };
}

export function withoutTimes(text: string): string {
  return text.replace(TIME, "?");
}

/** Any moment of the attempt is "now". So is one that lies whole minutes from the present, such as tomorrow's expiry. */
function fromNow(time: string, { startedAt, now }: { startedAt: number; now: number }): string | undefined {
  const at = instantOf(time);
  if (at >= startedAt - TIME_ALLOWANCE_MS && at <= now) return "now+0";
  if (!mayBeFromClock(at, now)) return undefined;
  const minutes = Math.round((at - now) / MINUTE);
  return Math.abs(at - now - minutes * MINUTE) <= TIME_ALLOWANCE_MS ? `now+${minutes}` : undefined;
}

function instantOf(time: string): number {
  return time.includes("T") ? Date.parse(time) : Number(time) * (/^\d{13}$/.test(time) ? 1 : SECOND);
}

/** A time that is far off, or round like a day or a slot, is content. Only a test's clock is round itself. */
function mayBeFromClock(at: number, now: number): boolean {
  return Math.abs(at - now) <= CLOCK_REACH_MS && (at % (15 * MINUTE) !== 0 || now % MINUTE === 0);
}

function looksRandom(word: string): boolean {
  return word.startsWith("0.") || /\d[a-z]/i.test(word) || /[a-z][A-Z]{2}/.test(word);
}

/** Null unless each of these requests is on record as it is, so that the database has nothing to add. */
export function knownAnswers(matches: readonly Match[]): Enqueued[] | null {
  const known = matches.flatMap(({ earlier, twin }) => (earlier?.trail && twin === null ? firstAnswer(earlier) : []));
  return known.length === matches.length ? known : null;
}

/** A repeat gets the answer that the first request got, so that the handler takes the same branch. */
export function firstAnswer({ jobId, trail }: Pick<EarlierFollowUp, "jobId" | "trail">): Enqueued {
  return { id: jobId, created: trail !== null && !(JSON.parse(trail) as FollowUpTrail).duplicate };
}

export function asDuplicate(trail: string): string {
  return JSON.stringify({ ...(JSON.parse(trail) as FollowUpTrail), duplicate: true } satisfies FollowUpTrail);
}

/** The follow-ups on record that this attempt may be asking for again. Each answers one request. */
export class FollowUpRecord {
  /** For each mark the latest first, so that the next in turn is at the end. */
  readonly #byMark = new Map<string, EarlierFollowUp[]>();
  readonly #used = new Set<EarlierFollowUp>();
  readonly #fingerprints: Set<string>;
  /** For each shape, the steady marks of those that were let run. */
  readonly #variants = new Map<string, Set<string>>();
  #lastPosition: number;
  readonly snoozes: number;
  /** How many the job has, with those that are on their way. */
  size: number;

  constructor({ followUps: earlier, snoozes, lastPosition }: EarlierFollowUps) {
    this.snoozes = snoozes;
    this.size = earlier.length;
    this.#lastPosition = lastPosition;
    this.#fingerprints = new Set(earlier.map((each) => each.fingerprint));
    for (const each of earlier.toSorted((a, b) => b.position - a.position)) {
      const trail = each.trail === null ? null : (JSON.parse(each.trail) as FollowUpTrail);
      const marks = [`exact ${each.fingerprint.split(" ")[0]}`];
      if (trail) marks.push(`steady ${trail.steady}`, `shape ${trail.shape}`);
      if (trail?.loose !== undefined) marks.push(`loose ${trail.loose}`);
      for (const mark of marks) if (!this.#byMark.get(mark)?.push(each)) this.#byMark.set(mark, [each]);
      if (!trail || each.fingerprint.endsWith(HELD)) continue;
      this.#variants.set(trail.shape, (this.#variants.get(trail.shape) ?? new Set<string>()).add(trail.steady));
    }
  }

  /**
   * `isPast` tells those that a checkpoint has left behind. All requests get their closest match before any a looser one.
   * `replayed` has the job's names while a resumed handler repeats its way to its wait, where any such job may be a repeat.
   */
  match(
    requests: readonly Request[],
    isPast: (earlier: EarlierFollowUp) => boolean,
    replayed: readonly string[],
  ): Match[] {
    const takeAny = (kind: keyof Marks | "loose", marks: readonly string[]) =>
      marks.reduce<EarlierFollowUp | undefined>(
        (found, mark) => found ?? this.#take(`${kind} ${mark}`, isPast),
        undefined,
      );
    const underAllNames = (kind: keyof Marks, request: Request) =>
      [...request.formerly, request].map((marks) => marks[kind]);
    const take = (kind: keyof Marks, request: Request) => takeAny(kind, underAllNames(kind, request));
    const exact = requests.map((marks) => take("exact", marks));
    const same = requests.map((marks, index) => exact[index] ?? take("steady", marks));
    return requests.map((marks, index) => {
      const earlier = same[index];
      if (!earlier) {
        const isFanOut = underAllNames("shape", marks).some((shape) => (this.#variants.get(shape)?.size ?? 0) > 1);
        const twin = isFanOut ? undefined : take("shape", marks);
        return this.#fresh(marks, twin ?? takeAny("loose", replayed));
      }
      const position = earlier.position || ++this.#lastPosition;
      return { fingerprint: earlier.fingerprint, position, twin: null, earlier };
    });
  }

  /** For a request that was refused, and that the handler may make again. */
  giveBack(marks: Marks, { earlier, twin }: Match): void {
    if (!earlier || twin !== null) this.size--;
    if (!earlier) return;
    this.#used.delete(earlier);
    for (const kind of ["exact", "steady", "shape"] as const) {
      const mark = `${kind} ${marks[kind]}`;
      if (kind !== "exact" || earlier.fingerprint.startsWith(marks.exact)) this.#byMark.get(mark)?.push(earlier);
    }
  }

  #take(mark: string, isPast: (earlier: EarlierFollowUp) => boolean): EarlierFollowUp | undefined {
    const candidates = this.#byMark.get(mark) ?? [];
    for (let next = candidates.pop(); next; next = candidates.pop()) {
      if (this.#used.has(next) || isPast(next)) continue;
      this.#used.add(next);
      return next;
    }
    return undefined;
  }

  #fresh({ exact }: Marks, twin: EarlierFollowUp | undefined): Match {
    this.size++;
    do this.#lastPosition++;
    while (this.#fingerprints.has(`${exact} ${this.#lastPosition}`));
    const position = this.#lastPosition;
    const fingerprint = `${exact} ${position}${twin ? HELD : ""}`;
    return { fingerprint, position, twin: twin?.jobId ?? null, earlier: twin };
  }
}

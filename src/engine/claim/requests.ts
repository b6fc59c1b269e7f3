import type { Database } from "../../db/store.js";
import { drillPolicy, drillQueue, runnableDrill } from "../../ops/drill/drill.js";
import { isDrill } from "../job/internal-names.js";
import type { JobPolicy } from "../job/job-policy.js";
import type { Exchange, Exchanged, LaneOffer, LanePosition, Room, Survey } from "./claim.js";
import { ALONE_RANK } from "./claim.js";
import { Lanes } from "./lanes.js";
import { type Gate, type Passage, passageOf } from "./limits/limiters.js";
import { type LimitRules, scopeKey } from "./limits/limits.js";
import { readLimitRules } from "./limits/queries.js";
import { freeRoom, mayStart, QUARANTINE_MS, totalSlots } from "./slots.js";

/** A window's edge or the end of a pause takes effect within this time. */
const PASSAGE_LASTS_MS = 250;

/** No limit holds a drill. */
const DRILL_PASSAGE: Passage = { gates: [], perKey: null, queuePriority: 0 };

type Offer = Pick<Exchange, "lanes" | "room" | "gates" | "revision">;

export const NO_OFFER: Offer = { lanes: [], room: { own: new Map(), shared: 0 }, gates: [], revision: 0 };

/** A job that takes up a slot. */
export interface Occupant {
  name: string;
  queue: string;
  alone: boolean;
}

/** Works out what a worker asks for in each claim, from its free slots, the limits, and where jobs wait. */
export class Offers {
  readonly #db: Database;
  readonly #policies: ReadonlyMap<string, JobPolicy>;
  readonly #slots: Room;
  readonly #lanes = new Lanes();
  readonly #passages = new Map<string, Passage | null>();
  readonly #vacatedNames = new Set<string>();
  #passagesAt = 0;
  /** Null until they are read, and from when a claim finds them changed until they are read again. */
  #rules: (LimitRules & { revision: number; stamp: string }) | null = null;
  #quarantineSince: number | null = null;

  constructor(db: Database, policies: ReadonlyMap<string, JobPolicy>, slots: Room) {
    this.#db = db;
    this.#policies = policies;
    this.#slots = slots;
  }

  /** Take this before a survey, and hand it to `surveyed`. */
  get tick(): number {
    return this.#lanes.tick;
  }

  /** Whether jobs that must run alone are due or running here. */
  get quarantined(): boolean {
    return this.#quarantineSince !== null;
  }

  hear(position: LanePosition): void {
    this.#lanes.hear(position);
    if (!this.#passages.get(position.name)?.perKey) return;
    this.#lanes.reopen((gate) => gate === scopeKey({ kind: "job", name: position.name }));
  }

  async surveyed({ lanes, stamp }: Survey, tick: number): Promise<void> {
    this.#lanes.surveyed(lanes, tick);
    if (this.#rules?.stamp === stamp) return;
    this.#rules = { ...(await this.#db.read(readLimitRules)), stamp };
    this.#passages.clear();
  }

  vacated({ name }: Occupant): void {
    this.#vacatedNames.add(name);
  }

  /** `unanswered` is an offer that is under way, and may yet fill all its room. */
  make(now: number, occupants: ReadonlySet<Occupant>, unanswered?: Offer): Offer {
    const rules = this.#rules;
    if (!rules) return NO_OFFER;
    const passage = this.#passagesAtTime(rules, now);
    const opened = new Set([...this.#vacatedNames].flatMap((name) => passage(name)?.gates.map(({ key }) => key) ?? []));
    this.#vacatedNames.clear();
    if (opened.size > 0) this.#lanes.reopen((gate) => opened.has(gate));

    const busy = new Map<string, number>();
    let suspectsRunning = 0;
    const promised = unanswered?.lanes.length ? unanswered.room : undefined;
    let othersRunning = promised ? totalSlots(promised) : 0;
    for (const { queue, alone } of occupants) {
      if (queue === drillQueue) continue;
      busy.set(queue, (busy.get(queue) ?? 0) + 1);
      if (alone) suspectsRunning++;
      else othersRunning++;
    }
    const room = freeRoom(this.#slots, busy, promised);
    const queuePriority = (name: string) => passage(name)?.queuePriority ?? null;
    const exceptDrills = (name: string) => (isDrill(name) ? null : queuePriority(name));
    const quarantined = suspectsRunning > 0 || this.#lanes.hasSuspect(now, { queuePriority: exceptDrills });
    this.#quarantineSince = quarantined ? (this.#quarantineSince ?? now) : null;
    const lastedMs = this.#quarantineSince === null ? null : now - this.#quarantineSince;
    const may = mayStart({ lastedMs, suspectsRunning, othersRunning });
    const hasRoom = (name: string, rank: number) =>
      isDrill(name) ||
      ((rank === ALONE_RANK ? may.suspect : may.others) &&
        room.shared + (room.own.get(this.#policy(name).queue) ?? 0) > 0);

    const gates: Gate[] = [];
    const placeOf = (gate: Gate) => {
      const place = gates.findIndex(({ key }) => key === gate.key);
      return place === -1 ? gates.push(gate) - 1 : place;
    };
    const lanes = this.#lanes.offer(now, { queuePriority, hasRoom }, totalSlots(room)).map((lane): LaneOffer => {
      const { queue, version, timeouts } = this.#policy(lane.name);
      const { gates: own, perKey } = passage(lane.name) as Passage;
      const max = queue === drillQueue ? 1 : lane.max;
      return { ...lane, max, queue, version, timeouts, perKey, gates: own.map(placeOf) };
    });
    // Each drill brings a slot of its own.
    const drills = lanes.filter(({ queue }) => queue === drillQueue).length;
    const own = drills > 0 ? new Map(room.own).set(drillQueue, drills) : room.own;
    return { lanes, room: { own, shared: room.shared }, gates, revision: rules.revision };
  }

  /** Returns true if the limits must be read again before the next claim. */
  answered(offer: Offer, answer: Exchanged): boolean {
    this.#lanes.answered(offer.lanes, answer);
    if (!answer.stale || offer.lanes.length === 0 || offer.revision !== this.#rules?.revision) return false;
    this.#rules = null;
    return true;
  }

  /** The wait until there may be something to ask for, unless a slot is freed or a hint comes first. */
  idleMs(now: number): number {
    const quarantineEnd = (this.#quarantineSince ?? Number.NEGATIVE_INFINITY) + QUARANTINE_MS;
    return Math.min(this.#lanes.nextDueAt(now), quarantineEnd > now ? quarantineEnd : Number.POSITIVE_INFINITY) - now;
  }

  /** The wait until a job that is due already may start, if only time holds it; otherwise Infinity. */
  heldMs(now: number): number {
    return this.#rules ? Math.max(0, this.#lanes.nextTokenAt() - now) : 0;
  }

  #policy(name: string): JobPolicy {
    return this.#policies.get(name) ?? drillPolicy(name);
  }

  #passagesAtTime(rules: LimitRules, now: number): (name: string) => Passage | null {
    if (Math.abs(now - this.#passagesAt) >= PASSAGE_LASTS_MS) {
      this.#passages.clear();
      this.#passagesAt = now;
    }
    return (name) => {
      if (isDrill(name)) return runnableDrill(name) ? DRILL_PASSAGE : null;
      if (!this.#passages.has(name)) this.#passages.set(name, passageOf(rules, this.#policy(name), now));
      return this.#passages.get(name) ?? null;
    };
  }
}

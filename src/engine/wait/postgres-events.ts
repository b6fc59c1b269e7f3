import { Batcher, type Waiting } from "../../base/batcher.js";
import { DatabaseUnavailableError, JobwardenError, messageOf } from "../../base/errors.js";
import { backoffMs, jittered, retrying } from "../../base/retrying.js";
import type { Connections } from "../../db/postgres/connections.js";
import { ConnectionLostError, isLockConflict } from "../../db/postgres/faults.js";
import { CALL_TIMEOUT_MS } from "../../db/store.js";
import type { Work } from "../../db/work.js";
import { BRIEF_LOCK_WAIT_MS } from "../enqueue/postgres-enqueue.js";
import type { EnqueueStore } from "../store.js";
import { EMITS_AT_ONCE, type Emit, inPortions, storeEvents } from "./event-writes.js";
import type { Emitted } from "./events.js";

const LOOK_UP_EVERY_MS = 200;
/** The search for a held key takes several tries. */
const SEARCH_LOCK_WAIT_MS = 10;

interface PostgresEmit extends Emit {
  /** When its present try began, on the clock of `performance.now()`. */
  askedAt: number;
  /** It has been in a transaction that was refused, perhaps over another's key. */
  suspect: boolean;
}

type Call = Waiting<PostgresEmit, Emitted | null>;

/** Concurrent emits share commits, and take two connections at most however many they are. */
export function postgresEmitter(
  connections: Pick<Connections, "location" | "dropped">,
  write: <T>(work: () => Work<T>, lockWaitMs: number) => Promise<T>,
): EnqueueStore["writeEvent"] {
  // Apart, so that later emits do not wait behind a key that is held.
  const [plain, suspects] = [newBatcher(), newBatcher()];
  /** Set while the last transaction to end has met an outage. */
  let outage: DatabaseUnavailableError | undefined;

  function newBatcher() {
    return new Batcher<PostgresEmit, Emitted | null>(EMITS_AT_ONCE, async (batch) => {
      for (const calls of inPortions(batch)) await send(calls.filter(mayGo));
    });
  }

  /** Otherwise the last of a burst would wait out one timeout for each batch ahead of it. */
  function mayGo({ item, reject }: Call): boolean {
    if (!outage || performance.now() - item.askedAt < CALL_TIMEOUT_MS / 2) return true;
    const message = `The event was not sent to the database at ${connections.location}, since those ahead of it have failed.`;
    reject(new DatabaseUnavailableError(`${message} ${outage.message}`, { cause: outage }));
    return false;
  }

  async function send(calls: readonly Call[]): Promise<void> {
    const emits = calls.map(({ item }) => item);
    const [first] = emits;
    if (!first) return;
    try {
      const answers = await write(() => storeEvents(emits), first.suspect ? SEARCH_LOCK_WAIT_MS : BRIEF_LOCK_WAIT_MS);
      outage = undefined;
      for (const [index, call] of calls.entries()) call.resolve(answers[index] ?? null);
    } catch (error) {
      outage = error instanceof DatabaseUnavailableError ? error : undefined;
      const isAlike = ({ event, by }: Emit) => event.key === first.event.key && by?.id === first.by?.id;
      const concernsAll = outage || calls.length === 1 || (isLockConflict(error) && emits.every(isAlike));
      const searching = first.suspect;
      if (!outage) for (const emit of emits) emit.suspect = true;
      if (concernsAll) for (const call of calls) call.reject(error);
      else if (!searching) for (const call of calls) call.resolve(suspects.add(call.item));
      else await sendInHalves(calls);
    }
  }

  async function sendInHalves(calls: readonly Call[]): Promise<void> {
    const middle = Math.ceil(calls.length / 2);
    for (const half of [calls.slice(0, middle), calls.slice(middle)]) await send(half.filter(mayGo));
  }

  return (event, by) => {
    const emit: PostgresEmit = { event, by, ownTimes: [], askedAt: 0, suspect: false };
    const add = () => {
      emit.askedAt = performance.now();
      return (emit.suspect ? suspects : plain).add(emit);
    };
    return untilEmitted(add, () => connections.dropped);
  };
}

/**
 * Sends an emit until it is answered. It waits for a key that an open transaction holds between tries, and not in the
 * database, where it would keep a connection from the workers. After a commit with no reply it waits for the database too.
 */
function untilEmitted<T>(send: () => Promise<T>, dropped: () => boolean): Promise<T> {
  let giveUpAt = performance.now() + CALL_TIMEOUT_MS;
  let inDoubt = false;
  let lostConnections = 0;
  return retrying(send, (cause, failures) => {
    if (cause instanceof ConnectionLostError && cause.mayHaveCommitted && !inDoubt) {
      inDoubt = true;
      giveUpAt = performance.now() + CALL_TIMEOUT_MS;
    }
    const inTime = performance.now() < giveUpAt && !dropped();
    if (inTime && isLockConflict(cause)) return jittered(backoffMs(failures, 20, 400));
    if (inDoubt) {
      if (inTime && cause instanceof DatabaseUnavailableError) return LOOK_UP_EVERY_MS;
      throw new DatabaseUnavailableError(
        `The connection broke while the event was committing, so it may or may not be stored. It is safe to emit it again. ${messageOf(cause)}`,
        { cause },
      );
    }
    if (!isLockConflict(cause))
      return inTime && cause instanceof ConnectionLostError && ++lostConnections < 3 ? 0 : null;
    throw new JobwardenError(
      "Another transaction holds this event's key, or a job that waits for it, and is still open. " +
        "The event was not stored; try again once it has ended.",
      { cause },
    );
  });
}

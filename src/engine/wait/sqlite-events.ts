import { Batcher, type Waiting } from "../../base/batcher.js";
import type { Database } from "../../db/store.js";
import type { EnqueueStore } from "../store.js";
import { EMITS_AT_ONCE, type Emit, inPortions, storeEvents } from "./event-writes.js";
import type { Emitted } from "./events.js";

type Call = Waiting<Emit, Emitted | null>;

/** Emits that arrive in one turn of the event loop share their statements as well as their commit. */
export function sqliteEmitter(write: Database["write"]): EnqueueStore["writeEvent"] {
  async function send(calls: readonly Call[]): Promise<void> {
    try {
      const answers = await write(() => storeEvents(calls.map(({ item }) => item)));
      for (const [index, call] of calls.entries()) call.resolve(answers[index] ?? null);
    } catch (error) {
      for (const call of calls) call.reject(error);
    }
  }

  // A batch does not wait for the one before, so that each has its full time for the file's lock.
  const batcher = new Batcher(EMITS_AT_ONCE, async (batch: Call[]) => {
    for (const calls of inPortions(batch)) void send(calls);
  });
  return (event, by) => batcher.add({ event, by, ownTimes: [] });
}

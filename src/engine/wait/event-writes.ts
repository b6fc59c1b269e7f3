import { groupBy } from "../../base/collections.js";
import { sql, tableOf } from "../../db/sql.js";
import { rows, run, type Work } from "../../db/work.js";
import type { Fence } from "../claim/claim.js";
import { noteAlive } from "../run/steps/journal-writes.js";
import type { Emitted, NewEvent } from "./events.js";
import { lockForEmit, wakeWaitersFor } from "./queries.js";

/** One call of `emit`, through all its tries. */
export interface Emit {
  event: NewEvent;
  /** The attempt that emits. It asks again at each resume and retry, and must get the answer that it got first. */
  by: Fence | undefined;
  /** When its tries have stored the event. After a lost reply it thus knows its own, and still says `created`. */
  ownTimes: number[];
}

/** How many emits share a transaction at most. Each holds one of the server's locks. */
export const EMITS_AT_ONCE = 200;
const CHARACTERS_AT_ONCE = 2 ** 21;

/** Divides calls so that no transaction has much data, and keeps their order. */
export function inPortions<Call extends { item: Emit }>(calls: readonly Call[]): Call[][] {
  const portions: Call[][] = [];
  let size = CHARACTERS_AT_ONCE;
  for (const call of calls) {
    if (size >= CHARACTERS_AT_ONCE) {
      portions.push([]);
      size = 0;
    }
    const { text, secrets } = call.item.event.value;
    portions.at(-1)?.push(call);
    size += text.length + (secrets?.length ?? 0);
  }
  return portions;
}

export function* storeEvent(event: NewEvent): Work<Emitted> {
  return (yield* storeEvents([{ event, by: undefined, ownTimes: [] }]))[0] as Emitted;
}

/**
 * Stores each event unless its key has one, and wakes the jobs that wait for it. Safe to repeat. The answer is null for an
 * attempt that no longer holds its job.
 */
export function* storeEvents(emits: readonly Emit[]): Work<(Emitted | null)[]> {
  const holds = yield* noteAlive(emits.flatMap(({ by }) => by ?? []));
  const allowed = emits.filter(({ by }) => !by || holds(by));
  const firsts = [...groupBy(allowed, ({ event }) => event.key).values()].map(([emit]) => emit as Emit);
  const created = yield* insertAndWake(firsts);
  const own = yield* whichStand(allowed.filter((emit) => !created.has(emit) && (emit.by || emit.ownTimes.length > 0)));
  return emits.map((emit) => (!emit.by || holds(emit.by) ? { created: created.has(emit) || own.has(emit) } : null));
}

const keyColumn = { key: ["text", ({ event }) => event.key] } satisfies Parameters<typeof tableOf<Emit>>[1];

/** For emits of different keys. Returns those whose key had no event. */
function* insertAndWake(emits: readonly Emit[]): Work<Set<Emit>> {
  if (emits.length === 0) return new Set();
  yield* run(sql`select (${lockForEmit(sql`e.key`)}) from ${tableOf(emits, keyColumn)} e`);
  const table = tableOf(emits, {
    ...keyColumn,
    value: ["text", ({ event }) => event.value.text],
    secrets: ["text", ({ event }) => event.value.secrets],
    refs: ["text", ({ event }) => event.refs && JSON.stringify(event.refs)],
    by_job: ["bigint", ({ by }) => by?.id ?? null],
  });
  // In the order of their keys, so that two processes do not wait for each other.
  const stored = yield* rows<{ key: string; emittedAt: number }>(sql`
    insert into jobwarden.events (key, emitted_at, taken, value, secrets, refs, by_job)
    select e.key, jobwarden.now(), coalesce((select 1 from jobwarden.waits w where w.event = e.key limit 1), 0), e.value,
      e.secrets, e.refs, e.by_job
    from ${table} e where true order by e.key
    on conflict (key) do nothing returning key, emitted_at`);
  if (stored.length > 0) yield* wakeWaitersFor(stored.map(({ key }) => key));
  const times = new Map(stored.map(({ key, emittedAt }) => [key, emittedAt]));
  const created = emits.filter(({ event }) => times.has(event.key));
  for (const { event, ownTimes } of created) ownTimes.push(times.get(event.key) as number);
  return new Set(created);
}

/** Those whose key has the event that their job, or an earlier try of theirs, has stored. */
function* whichStand(emits: readonly Emit[]): Work<Set<Emit>> {
  if (emits.length === 0) return new Set();
  const table = tableOf(emits, {
    ...keyColumn,
    place: ["bigint", (emit) => emits.indexOf(emit)],
    value: ["text", ({ event, by }) => (by ? null : event.value.text)],
    by_job: ["bigint", ({ by }) => by?.id ?? null],
  });
  const found = yield* rows<{ place: number; emittedAt: number | null }>(sql`
    select e.place, (select s.emitted_at from jobwarden.events s
      where s.key = e.key and (s.by_job = e.by_job or s.value = e.value)) as emitted_at
    from ${table} e`);
  return new Set(
    found.flatMap(({ place, emittedAt }) => {
      const emit = emits[place] as Emit;
      return emittedAt !== null && (emit.by || emit.ownTimes.includes(emittedAt)) ? emit : [];
    }),
  );
}

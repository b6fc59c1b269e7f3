import { sql } from "../../db/sql.js";
import { first, rows, type Work } from "../../db/work.js";
import type { KeyedLane, LaneOffer } from "./claim.js";
import { FRONT_MARGIN, isFreeToStart, KEYS_AT_ONCE } from "./lanes-store.js";

interface Candidate {
  id: string;
  runAt: number;
  groupKey: string | null;
}

interface KeyedPick {
  ids: string[];
  /** Null when no due job is left. */
  reached: Omit<KeyedLane, "lane"> | null;
}

/** Chooses up to `wanted` due jobs of a lane so that no key has more than `cap` running. */
export function* pickKeyed(lane: LaneOffer, cap: number, wanted: number, now: number): Work<KeyedPick> {
  const inLane = sql`c.name = ${lane.name} and c.rank = ${lane.rank}`;
  const due = sql`${inLane} and c.run_at <= ${now} and ${isFreeToStart}`;
  const busy = yield* runningByKey(lane.name);
  const roomFor = (key: string | null) => (key === null ? wanted : cap - (busy.get(key) ?? 0));
  const ids = new Set<string>();
  const take = (jobs: readonly Candidate[]) => {
    for (const { id, groupKey } of jobs) {
      if (ids.size === wanted || ids.has(id) || roomFor(groupKey) <= 0) continue;
      ids.add(id);
      busy.set(groupKey, (busy.get(groupKey) ?? 0) + 1);
    }
  };

  const frontSize = (lane.afterKey === "" ? 2 * wanted : 0) + FRONT_MARGIN;
  const front = yield* rows<Candidate>(sql`
    select cast(c.id as text) as id, run_at, group_key from jobwarden.jobs c indexed by jobwarden.jobs_lanes
    where ${due} order by c.run_at, c.id limit ${frontSize}`);
  take(front);
  const [head] = front;
  const seenAll = ids.size < wanted && front.length < frontSize;
  if (!head || (seenAll && ids.size === front.length)) return { ids: [...ids], reached: null };

  let afterKey = seenAll ? null : lane.afterKey;
  for (let hops = 0; afterKey !== null && ids.size < wanted && hops < KEYS_AT_ONCE; hops++) {
    const next: (Candidate & { afterId: number | null }) | undefined = yield* first(sql`
      select cast(c.id as text) as id, run_at, group_key, after_id from jobwarden.jobs c indexed by jobwarden.jobs_groups
      where ${inLane} and c.group_key > ${afterKey} and c.worker is null order by c.group_key, c.run_at, c.id limit 1`);
    afterKey = next?.groupKey ?? null;
    if (!next || next.runAt > now || roomFor(afterKey) <= 0) continue;
    if (cap === 1 && next.afterId === null) {
      take([next]);
      continue;
    }
    take(
      yield* rows<Candidate>(sql`
        select cast(c.id as text) as id, run_at, group_key from jobwarden.jobs c indexed by jobwarden.jobs_groups
        where ${due} and c.group_key = ${afterKey} order by c.run_at, c.id limit ${Math.min(cap, wanted)}`),
    );
  }
  return { ids: [...ids], reached: { runAt: head.runAt, id: head.id, afterKey } };
}

function* runningByKey(name: string): Work<Map<string | null, number>> {
  const counts = yield* rows<{ groupKey: string | null; count: number }>(
    sql`select group_key, count(*) as count from jobwarden.running where name = ${name} group by group_key`,
  );
  return new Map(counts.map(({ groupKey, count }) => [groupKey, count]));
}

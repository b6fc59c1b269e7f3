import { allOf, inIds, SEPARATOR, type Sql, sql, tableOf } from "../../db/sql.js";
import { first, only, rows, run, type Work } from "../../db/work.js";
import { drillQueue } from "../../ops/drill/drill.js";
import { drillNames } from "../../ops/drill/queries.js";
import { lastingColumnNames } from "../schema/job-tables.js";
import { eraseJournalSecrets } from "../settle/queries.js";
import type { ClaimedJob, Exchange, Exchanged, KeyedLane, LaneOffer, LanePosition, Survey } from "./claim.js";
import { type GateState, GateTurn } from "./limits/grant.js";
import type { Gate } from "./limits/limiters.js";
import { rulesStamp } from "./limits/queries.js";
import { claimedJobLine, FRONT_MARGIN, isFreeToStart, KEYS_AT_ONCE, readClaimedJob } from "./queries.js";

export function* exchange(request: Exchange): Work<Exchanged> {
  const { now, live, revision } = yield* only<{ now: number; live: number; revision: number }>(sql`
    select jobwarden.now() as now, revision,
      exists (select 1 from jobwarden.workers where id = ${request.worker} and state = 'live') as live
    from jobwarden.limits_revision`);
  const refused = yield* recordSuccesses(request, now);
  const stale = revision !== request.revision;
  const answer: Exchanged = { now, alive: live === 1, stale, claimed: [], dry: [], held: [], keyed: [], refused };
  if (!live || stale) return answer;

  const turns = yield* openGates(request.gates, now);
  const own = new Map(request.room.own);
  let { shared } = request.room;
  for (const [lane, offer] of request.lanes.entries()) {
    const ownSlots = own.get(offer.queue) ?? 0;
    const wanted = Math.min(ownSlots + shared, offer.max);
    if (wanted <= 0) continue;
    const gates = offer.gates.map((place) => turns[place] as GateTurn);
    const allowed = Math.min(wanted, ...gates.map((gate) => gate.allowance(offer)));
    const tightest = allowed < wanted ? gates.find((gate) => gate.allowance(offer) === allowed) : undefined;
    const count = allowed > 0 ? yield* claimLane(request, lane, allowed, answer) : 0;
    // A mark without a job behind it would keep a place empty.
    const held = tightest && count === allowed && (yield* hasDueJob(offer, now)) ? tightest : undefined;
    if (tightest && count === allowed && !held) answer.dry.push({ lane, nextRunAt: yield* nextRunAt(offer, now) });
    shared -= Math.max(count - ownSlots, 0);
    own.set(offer.queue, Math.max(ownSlots - count, 0));
    for (const gate of gates) {
      gate.take(offer, count);
      if (gate === held) answer.held.push({ lane, ...gate.hold(offer) });
      else gate.release(offer);
    }
  }
  yield* closeGates(turns);
  return answer;
}

/** Adds what it finds to the answer, and returns how many jobs it claimed. */
function* claimLane(request: Exchange, lane: number, wanted: number, answer: Exchanged): Work<number> {
  const offer = request.lanes[lane] as LaneOffer;
  const { now } = answer;
  const pick = offer.perKey === null ? null : yield* pickKeyed(offer, offer.perKey, wanted, now);
  const claimed = yield* claim(request, offer, lane, pick ? inIds(pick.ids) : firstInLane(offer, wanted, now), now);
  answer.claimed.push(...claimed);
  if (pick?.reached) answer.keyed.push({ lane, ...pick.reached });
  else if (claimed.length < wanted) answer.dry.push({ lane, nextRunAt: yield* nextRunAt(offer, now) });
  return claimed.length;
}

/** Returns the ids of those refused. */
function* recordSuccesses({ worker, successes }: Exchange, now: number): Work<string[]> {
  if (successes.length === 0) return [];
  const table = tableOf(successes, {
    job_id: ["bigint", (success) => success.id],
    fence: ["bigint", (success) => success.claim],
    result: ["text", (success) => success.result],
  });
  yield* run(sql`
    insert into jobwarden.finished (${lastingColumnNames}, attempts, worker, claim, incident_id, state, ended_at, result)
    select ${lastingColumnNames}, attempts, worker, claim, incident_id, 'succeeded', ${now}, result
    from ${table} s cross join jobwarden.jobs j on j.id = s.job_id where +j.worker = ${worker} and j.claim = s.fence`);
  // Counting costs less than returning each id, and a refusal is rare.
  const { count } = yield* only<{ count: number }>(sql`select changes() as count`);
  const refused =
    count === successes.length
      ? []
      : yield* rows<{ id: string }>(sql`
    select cast(job_id as text) as id from ${table} s
    where not exists (select 1 from jobwarden.finished f where f.id = s.job_id and f.worker = ${worker} and f.claim = s.fence)`);
  const refusedIds = refused.map(({ id }) => id);
  const ids = successes.map(({ id }) => id).filter((id) => !refusedIds.includes(id));
  yield* run(sql`delete from jobwarden.jobs where id ${inIds(ids)}`);
  yield* eraseJournalSecrets(ids);
  return refusedIds;
}

// The lane's position is not needed here: the index holds only waiting jobs, and keeps no old versions to step over.
function firstInLane({ name, rank }: LaneOffer, wanted: number, now: number): Sql {
  return sql`in (
    select c.id from jobwarden.jobs c indexed by jobwarden.jobs_lanes
    where c.name = ${name} and c.rank = ${rank} and c.run_at <= ${now} and ${isFreeToStart}
    order by c.run_at, c.id limit ${wanted})`;
}

function* claim(request: Exchange, offer: LaneOffer, lane: number, chosen: Sql, now: number): Work<ClaimedJob[]> {
  const { softMs, progressMs, hardMs } = offer.timeouts;
  const claimed = yield* rows<{ line: string }>(sql`
    update jobwarden.jobs set worker = ${request.worker}, claim = ${request.claim}, attempts = attempts + 1,
      version = ${offer.version}, queue = ${offer.queue}, started_at = ${now}, moved_at = ${now},
      first_attempt_at = coalesce(first_attempt_at, ${now}), soft_ms = ${softMs}, progress_ms = ${progressMs},
      hard_ms = ${hardMs}
    where id ${chosen}
    returning ${claimedJobLine(sql`cast(${lane} as integer)`)} as line`);
  return claimed.map(({ line }) => readClaimedJob(line.split(SEPARATOR)));
}

function* hasDueJob(offer: LaneOffer, now: number): Work<boolean> {
  return (yield* first(sql`select 1 from jobwarden.jobs where id ${firstInLane(offer, 1, now)}`)) !== undefined;
}

function* nextRunAt(lane: LanePosition, now: number): Work<number | null> {
  const next = yield* first<{ runAt: number }>(sql`
    select run_at from jobwarden.jobs indexed by jobwarden.jobs_lanes
    where name = ${lane.name} and rank = ${lane.rank} and run_at > ${now} and worker is null order by run_at limit 1`);
  return next?.runAt ?? null;
}

export function* survey(worker: string, names: readonly string[]): Work<Survey> {
  const lanes: LanePosition[] = [];
  const drills = yield* rows<{ name: string }>(drillNames);
  for (const name of [...names, ...drills.map((drill) => drill.name)]) {
    for (let below = Number.MAX_SAFE_INTEGER; ; ) {
      const head = yield* first<LanePosition>(sql`
        select name, rank, run_at, cast(j.id as text) as id from jobwarden.jobs j indexed by jobwarden.jobs_lanes
        where name = ${name} and rank < ${below} and worker is null order by rank desc, run_at, j.id limit 1`);
      if (!head) break;
      lanes.push(head);
      below = head.rank;
    }
  }
  const held = yield* rows<Survey["held"][number]>(
    sql`select cast(id as text) as id, claim from jobwarden.running where worker = ${worker}`,
  );
  const { now, stamp } = yield* only<Survey>(sql`select jobwarden.now() as now, ${rulesStamp} as stamp`);
  return { now, stamp, lanes, held };
}

/** SQLite has one writer, so the transaction is the turn. */
export function* openGates(gates: readonly Gate[], now: number): Work<GateTurn[]> {
  const turns: GateTurn[] = [];
  for (const gate of gates) {
    const stored = yield* first<GateState>(
      sql`select empty_at, mark_name, mark_standing, marked_at from jobwarden.gates where key = ${gate.key}`,
    );
    turns.push(new GateTurn(gate, stored, gate.cap === null ? [] : yield* countRunning(gate), now));
  }
  return turns;
}

function* countRunning({ name, queue }: Gate): Work<{ queue: string; count: number }[]> {
  const counted = allOf(
    name !== null && sql`name = ${name}`,
    queue !== null && sql`queue = ${queue}`,
    sql`queue <> ${drillQueue}`,
  );
  return yield* rows(sql`select queue, count(*) as count from jobwarden.running where ${counted} group by queue`);
}

export function* closeGates(turns: readonly GateTurn[]): Work<void> {
  for (const { gate, state, changed } of turns) {
    if (!changed) continue;
    yield* run(sql`
      insert or replace into jobwarden.gates (key, empty_at, mark_name, mark_standing, marked_at)
      values (${gate.key}, ${state.emptyAt}, ${state.markName}, ${state.markStanding}, ${state.markedAt})`);
  }
}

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

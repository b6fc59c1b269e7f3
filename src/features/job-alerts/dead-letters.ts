import { readDeadLetterNote } from "../../admin/hooks.js";
import { isAwaited, parentName, type Relative } from "../../admin/inspect/family.js";
import { addFailures, type Incident } from "../../alerts/incidents/incident.js";
import type { Fate, Fates } from "../../alerts/incidents/incident-jobs.js";
import type { IncidentDetails } from "../../alerts/message.js";
import type { Rule } from "../../alerts/rule.js";
import { byDialect, inIds, type Sql, skipLocked, sql } from "../../db/sql.js";
import { first, only, rows, run, type Work } from "../../db/work.js";
import type { Hooks } from "../../engine/hooks.js";
import { readJobPolicies, readWorkersPolicies } from "../../engine/job/definitions.js";
import { parseJobError } from "../../engine/job/job-error.js";
import { parseRefs } from "../../engine/job/refs.js";
import { awaitsAnswer, readReviews } from "../../engine/settle/review-queries.js";
import {
  type DeadLetterExample,
  type DeadLetterFacts,
  describeDeadLetters,
  describePresent,
  describeRecovery,
  type Renamed,
} from "./dead-letter-wording.js";
import { byIncident } from "./subjects.js";

const BATCH = 2_000;
/** The top error is the most frequent among this many of the newest dead letters. */
const CAUSES_READ = 10_000;
const SAMPLE_READ = 200;

interface LetterCounts {
  total: number;
  /** The oldest that waits for an answer. */
  inReview: string | null;
  enqueued: number;
  held: number;
}

/** Without statistics SQLite prefers the index by name, and reads every dead letter of the job. */
const deadRows = sql`jobwarden.finished f ${byDialect({ sqlite: sql`indexed by jobwarden.finished_dead` })}`;

// "order by … limit 1" keeps PostgreSQL on the index. For an exists() it reads the table from the start whenever its
// statistics promise an early match, and those are stale just after a burst.
function firstDeadLetter(condition: Sql): Sql {
  return sql`(select f.id from ${deadRows} where f.state = 'dead' and ${condition} order by f.incident_id, f.id limit 1)`;
}

// With "=" the order would be dropped as redundant, and PostgreSQL would again read the table.
const nextRequeued = sql`(select j.incident_id from jobwarden.jobs j where j.incident_id >= i.id order by j.incident_id limit 1)`;

/** True for an incident `i` that has no dead letter and no requeued job left. */
const emptied = sql`(i.rule = 'dead-letters' and i.resolved_at is null
  and ${firstDeadLetter(sql`f.incident_id = i.id`)} is null
  and coalesce(${nextRequeued}, 0) <> i.id)`;

/** True when a dead letter has no incident yet, or an incident has nothing left. */
const deadLettersChanged = sql`(${firstDeadLetter(sql`f.incident_id is null`)} is not null
  or exists (select 1 from jobwarden.incidents i where ${emptied}))`;

/** One incident for each job name. Each dead letter is counted once, when it is attached to that incident. */
export const deadLetters: Rule = {
  name: "dead-letters",
  about: "job",
  precondition: deadLettersChanged,

  *look(incidents, open) {
    // One that expired or was dropped has no error, and must not pass for the explanation of one.
    const letters = yield* rows<{ id: string; name: string; at: number; errorClass: string }>(sql`
      select cast(f.id as text) as id, name, ended_at as at, coalesce(error_class, dead_reason, 'other') as error_class
      from ${deadRows} where f.state = 'dead' and f.incident_id is null
      order by f.incident_id, f.id limit ${BATCH} ${skipLocked}`);
    const groups = yield* byIncident(incidents, open, letters, ({ name }) => name);
    for (const [incident, own] of groups.filter(([, own]) => own.length > 0)) {
      const ids = inIds(own.map(({ id }) => id));
      yield* run(sql`update jobwarden.finished set incident_id = cast(${incident.id} as bigint) where id ${ids}`);
    }
    const cleared = yield* clearedIncidents();
    const sightings = groups.map(([incident, own]) => ({
      incident,
      tally: addFailures(incident.tally, own),
      cleared: cleared.has(incident.id),
    }));
    return { sightings, more: letters.length === BATCH };
  },

  // With every dead letter requeued there are no facts. The alert then waits for one of them to die again.
  describe,

  *describeNow(incident, now, hooks) {
    const { details } = incident;
    const fates = yield* readFates(incident);
    // Each dead letter that joins has the incident described anew, so the same number means the same jobs.
    const same = fates.left === details.deadLetters;
    const present = !fates.left ? null : same ? details : yield* describe(incident, now, hooks);
    const uncounted = yield* countUncounted(incident.subject);
    return describePresent(incident, present, fates, uncounted);
  },

  // biome-ignore lint/correctness/useYield: it needs no statement
  *findJobs({ id }) {
    const own = sql`incident_id = cast(${id} as bigint)`;
    return sql`
      select id, 1 as in_trouble from ${deadRows} where state = 'dead' and ${own} union all
      select id, 0 from jobwarden.finished where state <> 'dead' and ${own} union all
      select id, 0 from jobwarden.jobs where ${own}`;
  },
  keepsJobs: true,

  *describeEnd(incident, before) {
    return describeRecovery(incident, before, yield* readFates(incident), yield* readRenamed(incident.subject));
  },
};

function* describe(incident: Incident, _now: number, hooks: readonly Hooks[]): Work<IncidentDetails | null> {
  const facts = yield* deadLetterFacts(incident.id);
  if (!facts) return null;
  const followUpNote = yield* readDeadLetterNote({ incidentId: incident.id }, hooks);
  const policy = (yield* readJobPolicies()).get(incident.subject);
  return describeDeadLetters(incident, { ...facts, followUpNote }, policy);
}

/** One statement, so that a job that moves on meanwhile is counted once. */
function* readFates({ id }: Incident): Work<Fates> {
  const own = sql`incident_id = cast(${id} as bigint)`;
  const found = yield* rows<{ fate: Fate; jobs: number }>(sql`
    select state as fate, count(*) as jobs from jobwarden.finished where state <> 'dead' and ${own} group by state
    union all select 'left', count(*) from ${deadRows} where state = 'dead' and ${own}
    union all select 'requeued', count(*) from jobwarden.jobs where ${own}`);
  return Object.fromEntries(found.map(({ fate, jobs }) => [fate, jobs]));
}

/** A requeued job that dies again leaves its incident, and after a rename it joins that of the new name. */
function* readRenamed(former: string): Work<Renamed | undefined> {
  const name = (yield* readWorkersPolicies()).get(former)?.name ?? former;
  if (name === former) return undefined;
  const { letters } = yield* only<{ letters: number }>(
    sql`select count(*) as letters from jobwarden.finished where name = ${name} and state = 'dead'`,
  );
  return { name, letters };
}

/** The dead letters of a job type that no check has seen yet. */
function* countUncounted(name: string): Work<number> {
  const letters = sql`${deadRows} where f.state = 'dead' and f.incident_id is null and f.name = ${name}`;
  return (yield* only<{ jobs: number }>(sql`select count(*) as jobs from ${letters}`)).jobs;
}

/**
 * The ids of the incidents that are over. One statement, because a requeued job that dies again leaves its incident:
 * two snapshots could see it neither as unfinished nor as a new dead letter.
 */
function* clearedIncidents(): Work<Set<string>> {
  const cleared = yield* rows<{ id: string }>(sql`
    select cast(i.id as text) as id from jobwarden.incidents i
    where i.resolved_at is null
      and case when ${emptied} then ${firstDeadLetter(sql`f.incident_id is null and f.name = i.subject`)} is null end`);
  return new Set(cleared.map(({ id }) => id));
}

/** Null when the incident has no dead letter at the moment. */
function* deadLetterFacts(incidentId: string): Work<DeadLetterFacts | null> {
  const letters = sql`${deadRows} where f.state = 'dead' and f.incident_id = cast(${incidentId} as bigint)`;
  const newest = sql`(select f.id, cause, message_key, ended_at from ${letters} order by f.id desc limit ${CAUSES_READ})`;
  const top = yield* example(
    sql`select max(id) from ${newest} n group by cause, message_key order by count(*) desc, max(id) desc limit 1`,
  );
  const last = yield* example(sql`select id from ${newest} n order by ended_at desc, id desc limit 1`);
  if (!top || !last) return null;
  const { total, inReview, ...onDead } = yield* only<LetterCounts>(sql`
    select count(*) as total, cast(min(f.id) filter (where ${awaitsAnswer}) as text) as in_review,
      count((select 1 from jobwarden.journal l where l.job_id = f.id and l.kind = 'on-dead' limit 1)) as enqueued,
      count(*) filter (where f.on_dead_held = 1) as held
    from ${letters}`);
  const sample = yield* rows<{ id: string; refs: string | null }>(
    sql`select cast(f.id as text) as id, refs from ${letters} order by f.id limit ${SAMPLE_READ}`,
  );
  const [open] = inReview === null ? [] : yield* readReviews([inReview]);
  const review = open && { id: open[0], ...open[1] };
  const withRefs = sample.map(({ id, refs }) => ({ id, refs: parseRefs(refs) }));
  const parents = yield* rows<Relative>(sql`
    select cast(c.parent_id as text) as id, ${parentName} as name from (
      select distinct c.parent_id from jobwarden.children c
      where c.job_id ${inIds(sample.map(({ id }) => id))} and ${isAwaited}) c
    order by c.parent_id`);
  return { left: total, top, last, review, onDead, parents, sample: withRefs };
}

function* example(id: Sql): Work<DeadLetterExample | undefined> {
  // "+ 0" keeps the planner from walking all attempts backwards by id in search of this job's.
  const row = yield* first<Omit<DeadLetterExample, "error"> & { error: string | null }>(sql`
    select cast(e.id as text) as id, cause, dead_reason,
      (select a.error from jobwarden.attempts a where a.job_id = e.id order by a.id + 0 desc limit 1) as error,
      (select s.name from jobwarden.journal s where s.job_id = e.id and s.kind = 'step' and s.ended_at is not null
        order by s.ended_at desc, s.position desc limit 1) as last_completed_step
    from jobwarden.finished e where e.id = (${id})`);
  return row && { ...row, error: row.error === null ? null : parseJobError(row.error) };
}

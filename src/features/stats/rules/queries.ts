import { readKeyWaits } from "../../../admin/inspect/keys/key-waits.js";
import type { MeasuredRule } from "../../../alerts/rule-options.js";
import { MINUTE } from "../../../base/duration.js";
import { parseStored, readable } from "../../../db/left-out.js";
import { inIds, inTexts, join, type Sql, sql, tableOf } from "../../../db/sql.js";
import { databaseTime, only, rows, run, type Work } from "../../../db/work.js";
import { readJobPolicies } from "../../../engine/job/definitions.js";
import { parseJobError } from "../../../engine/job/job-error.js";
import { parseRefs } from "../../../engine/job/refs.js";
import { hasLasted, leaseHolds } from "../../../engine/recover/workers.js";
import { readLastFailure, waitsPast } from "../../../engine/wait/passes.js";
import type { Streak } from "./facts.js";
import type { Example, StoredFinding } from "./stored-finding.js";

const EXAMPLES = 100;
const EXAMPLE_TYPES = 5;
/** As many as `inARow` can ask for. */
const LONGEST_STREAK = 1_000;
const CRASHES_IN_A_LOOP = 3;
const CRASHES_COUNT_MS = 5 * MINUTE;

export const anyFinding = sql`exists (select 1 from jobwarden.findings where holds = 1)`;

function* findingsWhere(condition: Sql): Work<StoredFinding[]> {
  const found = yield* rows<{ finding: string }>(sql`select finding from jobwarden.findings where ${condition}`);
  return yield* readable(
    found,
    () => "a row of the findings",
    ({ finding }) => parseStored<StoredFinding>(finding, "finding"),
  );
}

export function readFindings(rule: MeasuredRule): Work<StoredFinding[]> {
  return findingsWhere(sql`rule = ${rule} and holds = 1 order by subject`);
}

/** Also one that stopped holding in the latest round. */
export function* readFinding(rule: MeasuredRule, subject: string): Work<StoredFinding | null> {
  return (yield* findingsWhere(sql`rule = ${rule} and subject = ${subject}`))[0] ?? null;
}

/** Takes the place of the findings of the round before, except for those of the `skipped` rules. */
export function* replaceFindings(findings: readonly StoredFinding[], skipped: readonly MeasuredRule[]): Work<void> {
  yield* run(sql`delete from jobwarden.findings where holds = 0`);
  yield* run(sql`update jobwarden.findings set holds = 0 where not (rule ${inTexts(skipped)})`);
  if (findings.length === 0) return;
  const table = tableOf(findings, {
    rule: ["text", ({ rule }) => rule],
    subject: ["text", ({ subject }) => subject],
    finding: ["text", (finding) => JSON.stringify(finding)],
  });
  yield* run(sql`
    insert into jobwarden.findings (rule, subject, holds, finding) select rule, subject, 1, finding from ${table} f where true
    on conflict (rule, subject) do update set holds = 1, finding = excluded.finding`);
}

/** The newest failed attempts of a name, from the ends of two index ranges. */
function latestFailures(name: string, since: number, limit: number): Sql {
  const newest = (outcome: string) => sql`
    select * from (
      select id, job_id, ended_at from jobwarden.attempts where name = ${name} and outcome = ${outcome} and ended_at >= ${since}
      order by ended_at desc limit ${limit}) newest`;
  return join([newest("failed"), newest("timed-out")], " union all ");
}

/** When the newest rows of these sources ended, the latest first. */
function latestEnds(sources: readonly Sql[], most: number): Work<{ endedAt: number }[]> {
  const newest = (source: Sql) =>
    sql`select * from (select ended_at from ${source} order by ended_at desc limit ${most}) newest`;
  return rows(
    sql`select ended_at from (${join(sources.map(newest), " union all ")}) ends order by ended_at desc limit ${most}`,
  );
}

/** Counts the successes up to `enough`. */
export function* readStreak(name: string, since: number, enough: number): Work<Streak> {
  const ends = [
    sql`jobwarden.finished where name = ${name} and state = 'succeeded'`,
    sql`jobwarden.attempts where name = ${name} and outcome = 'dismissed'`,
  ];
  const ended = yield* latestEnds(ends, enough);
  // Failures before the oldest of those successes change nothing.
  const from = Math.max(since, ended[enough - 1]?.endedAt ?? 0);
  const failures = yield* rows<{ jobId: string; endedAt: number }>(sql`
    select cast(job_id as text) as job_id, ended_at from (${latestFailures(name, from, LONGEST_STREAK)}) a
    where coalesce(
      (select case when incident_id is null then 1 else 0 end from jobwarden.jobs where id = a.job_id),
      (select case when incident_id is null and state = 'succeeded' then 1 else 0 end from jobwarden.finished where id = a.job_id)) = 1
    order by ended_at desc`);
  const point = failures[0] && (yield* readLastFailure(failures[0].jobId));
  const successes = point ? yield* latestEnds([...ends, waitsPast(point, from)], enough) : ended;
  const lastFailureAt = failures[0]?.endedAt ?? null;
  const inARow = failures.filter(({ endedAt }) => endedAt > (successes[0]?.endedAt ?? 0));
  return {
    failures: inARow.length,
    failingSince: inARow.at(-1)?.endedAt ?? null,
    lastFailureAt,
    successes: successes.filter(({ endedAt }) => endedAt > (lastFailureAt ?? 0)).length,
  };
}

const exampleQueries: Record<StoredFinding["examples"], (name: string, since: number) => Sql> = {
  waiting: (name) => sql`
    select cast(id as text) as id, refs, null as error from (
      select id, refs, run_at from jobwarden.jobs where name = ${name} and worker is null
      order by rank desc, run_at, id limit ${EXAMPLES}) front
    where run_at <= jobwarden.now()`,
  snoozing: (name, since) => sql`
    select cast(s.job_id as text) as id, (select refs from jobwarden.jobs where id = s.job_id) as refs, null as error
    from jobwarden.snoozers s where name = ${name} and since <= ${since + 60_000} order by since limit ${EXAMPLES}`,
  failed: (name, since) => sql`
    select cast(a.job_id as text) as id, (select error from jobwarden.attempts where id = a.id) as error, coalesce(
      (select refs from jobwarden.jobs where id = a.job_id), (select refs from jobwarden.finished where id = a.job_id)) as refs
    from (${latestFailures(name, since, EXAMPLES)}) a order by ended_at desc`,
  succeeded: (name) => sql`
    select cast(id as text) as id, refs, null as error from (
      select id, refs, ended_at - started_at as ms from jobwarden.finished where name = ${name} and state = 'succeeded'
      order by ended_at desc limit ${2 * EXAMPLES}) newest
    order by ms desc limit 10`,
};

/** Some of the jobs that a finding is about, taken from its job types in turn. */
export function* readExamples({ types, examples, since }: StoredFinding): Work<Example[]> {
  const found: (Example & { place: number })[] = [];
  for (const { name } of types.slice(0, EXAMPLE_TYPES)) {
    const own = yield* rows<{ id: string; refs: string | null; error: string | null }>(
      (examples === "waiting" && (yield* ofFreeKeys(name))) || exampleQueries[examples](name, since),
    );
    for (const [place, { id, refs, error }] of own.entries()) {
      found.push({ place, id, refs: parseRefs(refs), error: error === null ? null : parseJobError(error) });
    }
  }
  return found.sort((a, b) => a.place - b.place);
}

/** The front of a lane may belong to a stalled key, whose customer is not the one that the finding is about. */
function* ofFreeKeys(name: string): Work<Sql | null> {
  const waits = yield* readKeyWaits(name, (yield* readJobPolicies()).get(name), yield* databaseTime());
  if (!waits) return null;
  const ids = inIds(waits.free.slice(0, EXAMPLES).map(({ id }) => id));
  return sql`select cast(j.id as text) as id, refs, null as error from jobwarden.jobs j where j.id ${ids} order by run_at, j.id`;
}

/** In a crash loop some worker's lease always holds, though none lives long enough to work. */
export function* isCrashLoop(): Work<boolean> {
  const { young } = yield* only<{ young: number }>(sql`
    select count(*) as young from jobwarden.workers w
    where role = 'worker' and state <> 'stopped' and not ${leaseHolds} and not ${hasLasted}
      and renewed_at > jobwarden.now() - ${CRASHES_COUNT_MS} - timeout_ms`);
  return young >= CRASHES_IN_A_LOOP;
}

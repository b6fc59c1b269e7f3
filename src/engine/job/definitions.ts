import { inTexts, sql, tableOf } from "../../db/sql.js";
import { rows, run, type Work } from "../../db/work.js";
import { leaseHolds } from "../recover/workers.js";
import type { JobPolicy } from "./job-policy.js";

export interface Definition {
  kind: "job" | "schedule" | "queue" | "monitor" | "settings" | "deployment" | "visit";
  name: string;
  /** The publisher is a worker that claims this job. */
  runs: boolean;
  /** It only holds defaults, and gives way to any live publisher that says more. */
  yields?: boolean;
  /** Plain JSON, never a secret. */
  body: object;
}

/** `publishedAt` is when the process started, also when it goes on under a new id. */
export function* publish(publisher: string, publishedAt: number, definitions: readonly Definition[]): Work<void> {
  const table = tableOf(definitions, {
    kind: ["text", (definition) => definition.kind],
    name: ["text", (definition) => definition.name],
    runs: ["bigint", (definition) => Number(definition.runs)],
    yields: ["bigint", (definition) => Number(definition.yields === true)],
    body: ["text", (definition) => JSON.stringify(definition.body)],
  });
  yield* run(sql`
    insert into jobwarden.definitions (kind, name, publisher, published_at, runs, yields, body)
    select kind, name, ${publisher}, ${publishedAt}, runs, yields, body from ${table} d`);
}

/** For each name, the definition of the live publisher that started last; with none alive, of the last to start. */
export function* readDefinitions<Body>(kind: Definition["kind"]): Work<Map<string, Body>> {
  return (yield* readDefinitionsOf([kind]))<Body>(kind);
}

/** The same for several kinds in one statement. Returns the way to get each kind's. */
export function* readDefinitionsOf<Kind extends Definition["kind"]>(
  kinds: readonly Kind[],
): Work<<Body>(kind: Kind) => Map<string, Body>> {
  const winners = yield* rows<{ kind: Kind; name: string; body: string }>(sql`
    select kind, name, body from (
      select d.kind, d.name, d.body, row_number() over (
        partition by d.kind, d.name
        order by case when ${leaseHolds} then d.yields else 2 end, d.published_at desc, d.publisher) as place
      from jobwarden.definitions d left join jobwarden.workers w on w.id = d.publisher
      where d.kind ${inTexts(kinds)}
    ) ranked where place = 1 order by name`);
  return (kind) =>
    new Map(winners.filter((each) => each.kind === kind).map(({ name, body }) => [name, JSON.parse(body)]));
}

export function readJobPolicies(): Work<Map<string, JobPolicy>> {
  return readDefinitions<JobPolicy>("job");
}

/**
 * The definitions that a producer must follow, by their present and former names. A worker's comes first, also when that
 * worker has ended, because another process may have published the job by its name alone.
 */
export function* readWorkersPolicies(): Work<Map<string, JobPolicy>> {
  const winners = yield* rows<{ body: string }>(sql`
    select body from (
      select d.body, d.runs, d.published_at, case when ${leaseHolds} then 1 else 0 end as live, row_number() over (
        partition by d.name
        order by d.runs desc, d.yields, case when ${leaseHolds} then 1 else 0 end desc, d.published_at desc, d.publisher) as place
      from jobwarden.definitions d left join jobwarden.workers w on w.id = d.publisher where d.kind = 'job'
    ) ranked where place = 1 order by runs, live, published_at`);
  // Where one definition has a name and another had it, the later entry wins.
  const policies = winners.map(({ body }) => JSON.parse(body) as JobPolicy);
  return new Map(policies.flatMap((policy) => [...(policy.formerly ?? []), policy.name].map((name) => [name, policy])));
}

/** For each job name, how many live workers claim it. Names with none are left out. */
export function* countLiveRunners(): Work<Map<string, number>> {
  const counts = yield* rows<{ name: string; workers: number }>(sql`
    select d.name, count(*) as workers from jobwarden.definitions d join jobwarden.workers w on w.id = d.publisher
    where d.kind = 'job' and d.runs = 1 and ${leaseHolds} group by d.name`);
  return new Map(counts.map(({ name, workers }) => [name, workers]));
}

export function singleRunDefinitions(jobNames: readonly string[]): Definition[] {
  return jobNames.map((name) => ({ kind: "visit", name, runs: false, body: {} }));
}

/** For each job name, when a single run that has it was last alive. */
export function* readLastSingleRuns(): Work<Map<string, number>> {
  const visits = yield* rows<{ name: string; at: number }>(sql`
    select d.name, max(w.renewed_at) as at from jobwarden.definitions d join jobwarden.workers w on w.id = d.publisher
    where d.kind = 'visit' group by d.name`);
  return new Map(visits.map(({ name, at }) => [name, at]));
}

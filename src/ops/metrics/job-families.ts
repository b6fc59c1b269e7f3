import type { JobTypeStatus, LimitStatus } from "../../admin/inspect/status-view.js";
import { errorClasses } from "../../engine/job/job-error.js";
import { emptyJobBucket, type JobBucket } from "../../features/stats/buckets.js";
import type { MetricFacts } from "./facts.js";
import { counter, epochSeconds, type Family, gauge, histogram, type Labels, type Series } from "./family.js";

const finishedStates = ["succeeded", "dead", "dismissed", "cancelled"] as const;

/** Prometheus sets the label `job` itself, so ours is `job_name`. */
export function presentJobFamilies({ status }: MetricFacts): Family[] {
  const each = (name: string, help: string, read: (type: JobTypeStatus) => number) =>
    gauge(
      name,
      help,
      status.jobTypes.map((type) => [{ job_name: type.name, queue: type.queue ?? "" }, read(type)]),
    );
  return [
    each("jobs_waiting", "Queued jobs, due or not.", (type) => type.waiting),
    each("jobs_due", "Queued jobs whose time has come.", (type) => type.due),
    each("jobs_running", "Running jobs.", (type) => type.running),
    each("jobs_stuck", "Running jobs that make no progress or have lost their worker.", (type) => type.stuck),
    each("dead_letters", "Dead letters that wait for a person.", (type) => type.deadLetters),
    each("oldest_due_age_seconds", "How long the oldest due job has been due.", (type) => {
      return (type.oldestDueAgeMs ?? 0) / 1000;
    }),
    each("job_workers", "Live workers that run this job type.", (type) => type.workers),
    each("job_last_success_timestamp_seconds", "When a job last succeeded; 0 if none is on record.", (type) =>
      epochSeconds(type.lastSuccessAt),
    ),
  ];
}

/** These have no `queue`: a deploy can move a job type, and its counts would then leap into a new series. */
export function countedJobFamilies({ status, totals, countedUntil }: MetricFacts): Family[] {
  const types = status.jobTypes.map(({ name }): [Labels, JobBucket] => [
    { job_name: name },
    totals.get(name) ?? emptyJobBucket(""),
  ]);
  const split = <Key extends string>(
    label: string,
    keys: readonly Key[],
    read: (body: JobBucket, key: Key) => number,
  ) => types.flatMap(([labels, body]) => keys.map((key): Series => [{ ...labels, [label]: key }, read(body, key)]));
  const times = (field: "duration" | "wait") =>
    types.map(([labels, body]): [Labels, JobBucket["wait"]] => [labels, body[field]]);
  return [
    counter(
      "jobs_finished_total",
      "Jobs that ended, by how. A requeued dead letter counts again when it next ends.",
      split("state", finishedStates, (body, state) => body[state]),
    ),
    counter(
      "attempts_failed_total",
      "Attempts that failed or timed out, by the class of their error.",
      split("class", errorClasses, (body, errorClass) => body.errors[errorClass] ?? 0),
    ),
    counter(
      "attempts_lost_total",
      "Attempts whose worker was lost.",
      types.map(([labels, body]) => [labels, body.lost]),
    ),
    histogram("job_duration_seconds", "How long the attempts that succeeded ran.", times("duration")),
    histogram("job_wait_seconds", "How long the attempts that succeeded were due before they started.", times("wait")),
    gauge("counted_until_timestamp_seconds", "What ended before this is in the counters.", epochSeconds(countedUntil)),
  ];
}

export function limitFamilies({ status }: MetricFacts): Family[] {
  const labelsOf = (scope: LimitStatus["kind"], name: string | null) => ({ scope, name: name ?? "" });
  const each = (read: (limit: LimitStatus) => number | null) =>
    status.limits.map((limit): Series => [labelsOf(limit.kind, limit.name), read(limit)]);
  const paused = status.limits.filter(({ live }) => live.some(({ source }) => source === "pause"));
  const pausedIn = (scope: LimitStatus["kind"], names: (string | null)[]) => {
    const own = paused.filter(({ kind }) => kind === scope).map(({ name }) => name);
    return [...new Set([...names, ...own])].map((name): Series => [labelsOf(scope, name), Number(own.includes(name))]);
  };
  const namesOf = (named: readonly { name: string }[]) => named.map(({ name }) => name);
  return [
    gauge(
      "concurrency_limit",
      "The lowest cap in force on running jobs, from the config, a person, a breaker or the database's load.",
      each(({ cap }) => cap),
    ),
    gauge(
      "rate_limit_per_second",
      "How many jobs may start in a second.",
      each(({ configured: { rate } }) => rate && (rate.limit * 1000) / rate.perMs),
    ),
    gauge("paused", "1 while a person has paused this.", [
      ...pausedIn("all", [null]),
      ...pausedIn("queue", namesOf(status.queues)),
      ...pausedIn("job", namesOf(status.jobTypes)),
    ]),
    gauge(
      "queue_max_depth",
      "The most jobs that may wait in a queue.",
      status.queues.map(({ name, maxDepth }) => [{ queue: name }, maxDepth]),
    ),
  ];
}

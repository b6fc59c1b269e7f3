import { KEY_RATE, keyOf } from "../mix.js";
import { groupBy } from "./group-by.js";

/** A start may come this early. */
const LATENESS_MS = 25;

/** No key is out of order, and no key's rate is exceeded. */
export function* checkKeys(evidence) {
  const ofType = (type) =>
    groupBy(
      evidence.jobs.filter(({ name }) => name === type),
      keyOf[type],
    );
  const timesOf = timesFrom(evidence);
  for (const own of ofType("ordered").values()) yield* checkOrder(own.map(timesOf));
  const attempts = groupBy(evidence.attempts, ({ job }) => job);
  for (const [key, own] of ofType("paced")) {
    // By the database's clock: a worker that is frozen after its claim calls its handlers late, and all at once.
    const runs = own.flatMap((job) => [...(attempts.get(job.id) ?? []), ...(job.state === "succeeded" ? [job] : [])]);
    yield* checkRate(
      key,
      runs.map((run) => run.started_at).sort((a, b) => a - b),
    );
  }
}

/** When a job was asked for, acknowledged and first started, and the earliest time at which it can have been over. */
function timesFrom({ recorded }) {
  const firstAt = (kind, keyOf) => {
    const groups = groupBy(recorded(kind), keyOf);
    return (key) => Math.min(...(groups.get(key) ?? []).map(({ at }) => at));
  };
  const asked = new Map(recorded("asked").flatMap(({ numbers, at }) => numbers.map((n) => [n, at])));
  const [acknowledged, started, dismissing] = ["acknowledged", "started", "dismissing"].map((kind) =>
    firstAt(kind, ({ job }) => job),
  );
  const returned = firstAt("returned", ({ run }) => run);
  return ({ id, n, state, result }) => ({
    id,
    n,
    askedAt: asked.get(n),
    acknowledgedAt: acknowledged(id),
    startedAt: started(id),
    overAt: state === "succeeded" ? returned(result?.run) : dismissing(id),
  });
}

/** One job is older than another if it came earlier in the same call, or was acknowledged before the other was asked for. */
function* checkOrder(jobs) {
  const byAnswer = jobs.toSorted((a, b) => a.acknowledgedAt - b.acknowledgedAt);
  let [answered, lastOver, previous] = [0];
  for (const job of jobs.toSorted((a, b) => a.askedAt - b.askedAt || a.n - b.n)) {
    for (; byAnswer[answered]?.acknowledgedAt < job.askedAt; answered++) {
      if (!(byAnswer[answered].overAt < lastOver?.overAt)) lastOver = byAnswer[answered];
    }
    const older = [lastOver, previous?.askedAt === job.askedAt && previous].find(
      (each) => each?.overAt > job.startedAt,
    );
    // The record of an end may still be in its pipe.
    if (older)
      yield {
        text: `Job ${job.id} started before job ${older.id} of its key was over.`,
        mayHeal: older.overAt === Infinity,
      };
    previous = job;
  }
}

function* checkRate(key, starts) {
  const everyMs = KEY_RATE.per / KEY_RATE.limit;
  let owedUntil = 0;
  for (const at of starts) {
    owedUntil = Math.max(owedUntil, at) + everyMs;
    if (owedUntil - at <= KEY_RATE.burst * everyMs + LATENESS_MS) continue;
    yield { text: `A job of key ${key} started at ${at}, beyond its key's rate.` };
    owedUntil -= everyMs;
  }
}

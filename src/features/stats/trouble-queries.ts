import { distinct, groupBy } from "../../base/collections.js";
import { DAY, HOUR, MINUTE } from "../../base/duration.js";
import { isoTime } from "../../base/phrases.js";
import { timeOf, type When } from "../../base/time.js";
import type { Work } from "../../db/work.js";
import type { Trouble } from "./api.js";
import {
  type Bucket,
  type BucketSpan,
  bodiesOf,
  faultlessOf,
  KEEP_MS,
  mergeJobs,
  resolutions,
  spansSince,
  startOf,
} from "./buckets.js";
import { readSlice } from "./ended-queries.js";
import { readBuckets, readStatsState } from "./queries.js";
import { CALM_MS, findStretches, type Step, type Stretch } from "./troubles.js";

const MOST_TROUBLES = 5;

interface Selection {
  since: When;
  name: string | null;
  queue: string | null;
}

/** The same history is read whatever the period, so that every period tells the same start. */
export function* readTroubles({ since, name, queue }: Selection): Work<Trouble[]> {
  const { now, rolledTo } = yield* readStatsState();
  const [week, day] = [startOf(now - 7 * DAY, DAY), startOf(now - DAY, HOUR)];
  const spans = [
    { width: DAY, from: now - KEEP_MS, to: week },
    { width: HOUR, from: week, to: day },
    { width: 10 * MINUTE, from: day, to: now + 1 },
  ];
  const latest = (yield* readSlice(Math.max(rolledTo, now - KEEP_MS), now + 1)).buckets;
  const from = Math.min(timeOf(since, now), now);
  const failing = [...(yield* readBuckets("job", spansSince(from, now), name)), ...latest].filter(
    (each) =>
      each.body.failed + each.body.lost > 0 &&
      (name ?? each.name) === each.name &&
      (queue ?? each.body.queue) === each.body.queue,
  );
  const names = distinct(failing.map((each) => each.name));
  if (names.length === 0) return [];
  const buckets = [...(yield* readBuckets("job", spans, names)), ...latest.filter((each) => names.includes(each.name))];
  const found = [...groupBy(buckets, (bucket) => bucket.name)].flatMap(([name, own]) => {
    const steps = stepsOf(own, spans);
    return findStretches(steps, from).map((stretch) => ({ name, steps, ...stretch }));
  });
  const isPresent = ({ last }: Stretch) => now - last.lastAt <= CALM_MS;
  const weight = (stretch: Stretch) => (isPresent(stretch) ? now + stretch.failures : stretch.last.lastAt);
  const troubles: Trouble[] = [];
  for (const each of found.sort((a, b) => weight(b) - weight(a)).slice(0, MOST_TROUBLES)) {
    const unrolled = latest.filter((bucket) => bucket.name === each.name);
    const { first, failures } = yield* closerLook(each, unrolled, now);
    const [firstAt, lastAt] = [isoTime(first.firstAt), isoTime(each.last.lastAt)];
    troubles.push({ name: each.name, firstAt, release: first.release, lastAt, present: isPresent(each), failures });
  }
  return troubles;
}

/** Where some attempts always fail, the first failure of a wide step may be one of those. So it is read in finer ones. */
function* closerLook(
  stretch: Stretch & { name: string; steps: Step[] },
  unrolled: readonly Bucket<"job">[],
  now: number,
): Work<Stretch> {
  const { name, steps, first, last } = stretch;
  const width = resolutions.find(({ keepMs }) => first.at >= now - keepMs)?.width ?? first.width;
  if (first.successes === 0 || width >= first.width) return stretch;
  const span = { width, from: first.at, to: first.at + first.width };
  const finer = stepsOf([...(yield* readBuckets("job", [span], name)), ...unrolled], [span]);
  const upToLast = steps.slice(0, steps.indexOf(last) + 1).flatMap((step) => (step === first ? finer : step));
  return findStretches(upToLast, last.lastAt)[0] ?? stretch;
}

function stepsOf(buckets: readonly Bucket<"job">[], spans: readonly BucketSpan[]): Step[] {
  return spans.flatMap(({ width, from, to }) => {
    const within = buckets.filter(({ at }) => at >= from && at < to).sort((a, b) => a.at - b.at);
    return [...groupBy(within, ({ at }) => startOf(at, width))].flatMap(([at, own]) => {
      const [only, another] = bodiesOf(own);
      const body = only && !another ? only : mergeJobs(bodiesOf(own));
      const { failed, lost, failures } = body;
      const successes = faultlessOf(body);
      const times = failures ?? { firstAt: at, release: null, lastAt: at };
      // A step with no failure ends where it ends, so that the search goes on past it.
      const lastAt = failed + lost === 0 ? at + width : times.lastAt;
      return failed + lost + successes === 0 ? [] : { at, width, failures: failed + lost, successes, ...times, lastAt };
    });
  });
}

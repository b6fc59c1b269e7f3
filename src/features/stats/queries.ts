import { groupBy } from "../../base/collections.js";
import { allOf, inTexts, join, sql, tableOf } from "../../db/sql.js";
import { rows, run, type Work } from "../../db/work.js";
import { ALL_TIME, type Bucket, type BucketSpan, type Kind, mergeBodies, resolutions, startOf } from "./buckets.js";

interface Row {
  width: number;
  at: number;
  kind: Kind;
  name: string;
  body: string;
}

function asTable(found: readonly Row[]) {
  return tableOf(found, {
    width: ["bigint", (row) => row.width],
    at: ["bigint", (row) => row.at],
    kind: ["text", (row) => row.kind],
    name: ["text", (row) => row.name],
    body: ["text", (row) => row.body],
  });
}

/** Merges each into the stored bucket of every width. The state must be locked. */
export function* addBuckets(buckets: readonly Bucket[], now: number): Work<void> {
  const timed = resolutions.flatMap(({ width, keepMs }) =>
    buckets.filter(({ at }) => at >= now - keepMs).map((each) => ({ ...each, width, at: startOf(each.at, width) })),
  );
  const placed = [...timed, ...buckets.filter(({ kind }) => kind === "job").map((each) => ({ ...each, ...ALL_TIME }))];
  if (placed.length === 0) return;
  const keyOf = ({ width, at, kind, name }: Omit<Row, "body">) => `${width} ${at} ${kind} ${name}`;
  const additions = groupBy(placed, keyOf);
  const keys = [...additions.values()].flatMap(([first]) => (first ? [{ ...first, body: "" }] : []));
  const stored = yield* rows<Row>(sql`
    select width, at, kind, name, coalesce((
      select s.body from jobwarden.stats s where s.kind = k.kind and s.width = k.width and s.at = k.at and s.name = k.name
    ), '') as body from ${asTable(keys)} k`);
  const merged = stored.map((row) => {
    const bodies = additions.get(keyOf(row))?.map(({ body }) => body) ?? [];
    return {
      ...row,
      body: JSON.stringify(mergeBodies(row.kind, row.body ? [JSON.parse(row.body), ...bodies] : bodies)),
    };
  });
  yield* run(sql`
    insert into jobwarden.stats (width, at, kind, name, body) select * from ${asTable(merged)} m where true
    on conflict (kind, width, at, name) do update set body = excluded.body`);
}

/** Oldest first. */
export function* readBuckets<K extends Kind>(
  kind: K,
  spans: readonly BucketSpan[],
  name?: string | null,
): Work<Bucket<K>[]> {
  const selects = spans.map(
    ({ width, from, to }) => sql`
      select name, at, body from jobwarden.stats
      where kind = ${kind} and width = ${width} and at >= ${from} and at < ${to}
        and ${allOf(typeof name === "string" && sql`name = ${name}`)}`,
  );
  const found = yield* rows<Pick<Row, "name" | "at" | "body">>(join(selects, " union all "));
  return found
    .map((row) => ({ kind, name: row.name, at: row.at, body: JSON.parse(row.body) }))
    .sort((a, b) => a.at - b.at);
}

export function* pruneStats(now: number, rolledTo: number): Work<void> {
  for (const { width, keepMs } of resolutions) {
    yield* run(sql`
      delete from jobwarden.stats
      where kind ${inTexts(["job", "queue", "database"])} and width = ${width} and at < ${startOf(now - keepMs, width)}`);
  }
  yield* run(sql`delete from jobwarden.past_deaths where ended_at < ${rolledTo}`);
}

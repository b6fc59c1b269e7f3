import type { Bucket } from "../../../base/token-bucket.js";
import { byDialect, sql } from "../../../db/sql.js";
import { only, run, type Work } from "../../../db/work.js";

const greatest = byDialect({ postgres: sql`greatest`, sqlite: sql`max` });

/**
 * Takes tokens, also ahead of time, so that callers go in the order in which they asked and none asks twice.
 * Returns how long it is until the last of them is there; zero or less if it is already.
 */
export function* reserveTokens(key: string, { everyMs, capacity }: Bucket, count: number): Work<number> {
  const costMs = sql`cast(${count * everyMs} as double precision)`;
  const fullAt = sql`(jobwarden.now() - cast(${capacity * everyMs} as double precision))`;
  // What is owed is a number of tokens, so a faster rate pays it off sooner.
  const atNewRate = sql`(jobwarden.now() + (g.empty_at - jobwarden.now()) * excluded.every_ms / g.every_ms)`;
  const { waitMs } = yield* only<{ waitMs: number }>(sql`
    insert into jobwarden.gates as g (key, empty_at, every_ms) values (${key}, ${fullAt} + ${costMs}, ${everyMs})
    on conflict (key) do update set every_ms = excluded.every_ms,
      empty_at = ${greatest}(${atNewRate} + ${costMs}, excluded.empty_at)
    returning empty_at - jobwarden.now() as wait_ms`);
  return waitMs;
}

/** For a caller that gave up its wait. */
export function* returnTokens(key: string, count: number): Work<void> {
  yield* run(sql`update jobwarden.gates set empty_at = empty_at - every_ms * ${count} where key = ${key}`);
}

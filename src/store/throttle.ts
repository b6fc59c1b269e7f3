import type { Bucket } from "../core/token-bucket.js";
import { byDialect, sql } from "./sql.js";
import { only, type Work } from "./work.js";

const greatest = byDialect({ postgres: sql`greatest`, sqlite: sql`max` });

/**
 * Takes tokens, also ahead of time, so that callers go in the order in which they asked and none asks twice.
 * Returns how long it is until the last of them is there; zero or less if it is already.
 */
export function* reserveTokens(key: string, { everyMs, capacity }: Bucket, count: number): Work<number> {
  const costMs = sql`cast(${count * everyMs} as double precision)`;
  const fullAt = sql`(jobwarden.now() - cast(${capacity * everyMs} as double precision))`;
  const { waitMs } = yield* only<{ waitMs: number }>(sql`
    insert into jobwarden.gates as g (key, empty_at) values (${key}, ${fullAt} + ${costMs})
    on conflict (key) do update set empty_at = ${greatest}(g.empty_at + ${costMs}, excluded.empty_at)
    returning empty_at - jobwarden.now() as wait_ms`);
  return waitMs;
}

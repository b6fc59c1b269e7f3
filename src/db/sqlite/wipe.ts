import { setTimeout as sleep } from "node:timers/promises";
import { sql } from "../sql.js";
import { first, only, run, type Work } from "../work.js";

/** A rewrite holds the write lock, and a copy of the data in memory. At this size that takes about a second. */
const MOST_MEGABYTES = 128;
const LOG_WAIT_MS = 3_000;

type Send = <T>(work: () => Work<T>) => Promise<T>;

/**
 * Takes what has been deleted out of the file and its write-ahead log. Returns why it could not, or null.
 *
 * `secure_delete` overwrites a row as it is deleted. But a row that has moved between pages can leave an older copy
 * behind, and an application's own connection does not have that setting. Only a rewrite of the file reaches those.
 */
export async function wipeFreeSpace(send: Send): Promise<string | null> {
  const obstacle = await send(obstacleToRewrite);
  if (obstacle === null) await send(() => run(sql`vacuum`));
  const deadline = performance.now() + LOG_WAIT_MS;
  while ((await send(() => only<{ busy: number }>(sql`pragma wal_checkpoint(truncate)`))).busy === 1) {
    if (performance.now() >= deadline) {
      return "another connection has a transaction open. Erase again once that has ended.";
    }
    await sleep(10);
  }
  return obstacle;
}

function* obstacleToRewrite(): Work<string | null> {
  const { bytes } = yield* only<{ bytes: number }>(sql`
    select (page_count - freelist_count) * page_size as bytes
    from pragma_page_count, pragma_freelist_count, pragma_page_size`);
  if (bytes > MOST_MEGABYTES * 2 ** 20) {
    return `it holds over ${MOST_MEGABYTES} MB, and rewriting it would hold up every job. Run VACUUM on it at a quiet time.`;
  }
  const keyless = yield* first<{ name: string }>(sql`
    select t.name from pragma_table_list t
    where t.schema = 'main' and t.type = 'table' and t.name not glob 'sqlite_*' and t.name not glob 'jobwarden_*'
      and not exists (select 1 from pragma_table_info(t.name) c where c.pk > 0)`);
  if (!keyless) return null;
  return `rewriting it could change the rowids of your table "${keyless.name}", which has no primary key. If nothing relies on those, run VACUUM on it.`;
}

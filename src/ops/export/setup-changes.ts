import { allOf, olderThan, sql } from "../../db/sql.js";
import { first, rows, run, type Work } from "../../db/work.js";

const CHANGES_KEPT = 10_000;

interface NewSetupChange {
  release: string | null;
  /** One line without a full stop, such as `release 4f2a9c1; job report: timeouts.hard changed`. */
  description: string;
  differences: string[];
}

interface SetupChangeRow extends NewSetupChange {
  id: string;
  at: number;
}

export function* insertSetupChange({ release, description, differences }: NewSetupChange): Work<void> {
  yield* run(sql`
    insert into jobwarden.setup_changes (at, release_name, description, differences)
    values (jobwarden.now(), ${release}, ${description}, ${JSON.stringify(differences)})`);
  yield* run(sql`
    delete from jobwarden.setup_changes where id <= (select max(id) from jobwarden.setup_changes) - ${CHANGES_KEPT}`);
}

/** The latest change at `time`, or at most `withinMs` before it. */
export function* lastChangeBefore(time: number, withinMs: number): Work<{ at: number; description: string } | null> {
  const change = yield* first<{ at: number; description: string }>(sql`
    select at, description from jobwarden.setup_changes
    where at between ${time - withinMs} and ${time} order by at desc, id desc limit 1`);
  return change ?? null;
}

interface SetupChangeFilter {
  since: number | null;
  until: number | null;
  after?: string | null;
  limit: number;
}

/** Newest first. */
export function* listSetupChanges({ since, until, after, limit }: SetupChangeFilter): Work<SetupChangeRow[]> {
  const found = yield* rows<Omit<SetupChangeRow, "differences"> & { differences: string }>(sql`
    select cast(c.id as text) as id, at, release_name as "release", description, differences
    from jobwarden.setup_changes c
    where ${allOf(since !== null && sql`at >= ${since}`, until !== null && sql`at <= ${until}`, olderThan(sql`c.id`, after))}
    order by c.id desc limit ${limit}`);
  return found.map((row) => ({ ...row, differences: JSON.parse(row.differences) as string[] }));
}

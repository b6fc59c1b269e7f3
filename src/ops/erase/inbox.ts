import { counted } from "../../base/phrases.js";
import { parseKeys } from "../../base/secrets/seal.js";
import type { Database } from "../../db/store.js";
import { prepareRow } from "../../engine/inbox/prepare-row.js";
import { deleteFromInbox, type InboxRow, readInbox, readInboxNames } from "../../engine/inbox/queries.js";
import { readWorkersPolicies } from "../../engine/job/definitions.js";
import type { Refs } from "../../engine/job/new-job.js";
import { hasRefs } from "../../engine/job/refs.js";
import { namesOfJob } from "../../engine/recover/service.js";
import type { Settings } from "../../engine/settings.js";

/** Nothing that is prepared here is stored, so it needs no key. */
const noKeys = parseKeys([]);

/**
 * Deletes the customer's rows that were enqueued from SQL and are no jobs yet, and resolves to warnings. It comes before the
 * jobs are looked for, so a row that a worker moves meanwhile is found as a job.
 */
export async function eraseFromInbox(db: Database, settings: Settings, refs: Refs, dryRun: boolean): Promise<string[]> {
  const warnings: string[] = [];
  for (const name of await db.read(readInboxNames)) {
    const job = [...settings.jobs.values()].find(({ policy }) => namesOfJob(policy).includes(name));
    // A row has no refs yet, so only its job's code can tell whose it is.
    if (!job?.refs) {
      const published = (await db.read(readWorkersPolicies)).get(name);
      if (job?.run || (published && !published.hasRefs)) continue;
      warnings.push(
        `Jobs named "${name}" were enqueued from SQL and wait in the table inbox. This config lacks their refs function, so ` +
          "they were not searched. Erase again with the workers' config, or delete the rows.",
      );
      continue;
    }
    let count = 0;
    const pageAfter = (last?: InboxRow) => db.read(() => readInbox(name, last?.id));
    for (let page = await pageAfter(); page.length > 0; page = await pageAfter(page.at(-1))) {
      const theirs: string[] = [];
      for (const row of page) {
        if (hasRefs((await prepareRow(job, row, noKeys)).job.refs ?? {}, refs)) theirs.push(row.id);
      }
      if (!dryRun && theirs.length > 0) await db.write(() => deleteFromInbox(theirs));
      count += theirs.length;
    }
    if (count > 0) {
      const done = dryRun ? "Would also delete" : "Also deleted";
      warnings.push(`${done} ${counted(count, "job")} named "${name}" that came from SQL and had no id yet.`);
    }
  }
  return warnings;
}

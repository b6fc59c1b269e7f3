import type { Settings } from "../../app/config.js";
import { HOUR } from "../../base/duration.js";
import { counted } from "../../base/phrases.js";
import { join, sql } from "../../db/sql.js";
import type { Database } from "../../db/store.js";
import { withOnDeadJobs } from "../settle/on-dead-client.js";
import { hasFormerName, type Renaming, renameJobs, renameLimits } from "./former-names-store.js";
import type { Duty } from "./task.js";

/** Only a process with the handler moves jobs. Another may be deployed before any worker knows the new name. */
function renamingsOf(settings: Settings): Renaming[] {
  const jobs = withOnDeadJobs([...settings.jobs.values()].filter((job) => job.run));
  return jobs.flatMap(({ policy: { name, formerly = [] } }) => formerly.map((former) => ({ name, former })));
}

/** Gives the jobs that are stored under a former name their present one, so that nothing else need know of both. */
export async function moveFormerJobs(db: Database, settings: Settings): Promise<void> {
  for (const renaming of renamingsOf(settings)) {
    await db.write(() => renameLimits(renaming));
    const page = () => db.write(() => renameJobs(renaming));
    let moved = 0;
    for (let count = await page(); count > 0; count = await page()) moved += count;
    if (moved === 0) continue;
    const { name, former } = renaming;
    settings.logger.info(
      { jobName: name },
      `Moved ${counted(moved, "job")} from the former name "${former}" to "${name}".`,
    );
  }
}

/** For what an old producer, a stored schedule or an old worker's retry puts under a former name later on. */
export function formerNameDuties(db: Database, settings: Settings): Duty[] {
  const signs = renamingsOf(settings).map(hasFormerName);
  if (signs.length === 0) return [];
  const runOnce = () => moveFormerJobs(db, settings).then(() => HOUR);
  return [{ task: "move jobs from their former names", sign: sql`(${join(signs, " or ")})`, runOnce }];
}

import { type Sql, sql } from "../db/sql.js";
import { lastTurnAt, takeTurn } from "../db/task-locks.js";
import { databaseTime, holds, type Work } from "../db/work.js";
import { readDefinitions } from "../engine/job/definitions.js";
import { type Settings, silentAfterMs } from "../engine/settings.js";
import { brokenRuleLapseMs, checkedLately, type Watch } from "./watchdog-silence.js";

/** Goes by the published pace, since a process that was given only a database knows no `checkEvery`. */
export function* readWatch(settings: Settings): Work<Watch> {
  const published = (yield* readDefinitions<Pick<Watch, "silentAfterMs">>("settings")).get("watchdog");
  return {
    now: yield* databaseTime(),
    lastCheckAt: yield* lastTurnAt("watchdog"),
    silentAfterMs: published?.silentAfterMs ?? silentAfterMs(settings),
  };
}

export function alertCheckFails({ checkEveryMs }: Settings): Work<boolean> {
  return holds(anyRuleBroken(brokenRuleLapseMs(checkEveryMs)));
}

export function* isWatched(settings: Settings): Work<boolean> {
  return checkedLately(yield* readWatch(settings)) && !(yield* alertCheckFails(settings));
}

const PURPOSE = "broken-rule";

/** It is stored because the process that pings need not be the one that met the fault. */
export function* noteBrokenRule(): Work<void> {
  yield* takeTurn(PURPOSE, 0);
}

export function anyRuleBroken(withinMs: number): Sql {
  return sql`exists (
    select 1 from jobwarden.task_locks where purpose = ${PURPOSE} and abs(jobwarden.now() - taken_at) <= ${withinMs})`;
}

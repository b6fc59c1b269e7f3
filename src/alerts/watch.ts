import type { Settings } from "../app/config.js";
import { lastTurnAt } from "../db/task-locks.js";
import { databaseTime, holds, type Work } from "../db/work.js";
import { readDefinitions } from "../engine/job/definitions.js";
import { anyRuleBroken } from "./broken-rules.js";
import { brokenRuleLapseMs, checkedLately, silentAfterMs, type Watch } from "./watchdog-silence.js";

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

import { scopeLabel, switchCommand } from "../../admin/inspect/explain-holds.js";
import { isoTime, moment, sentence } from "../../base/phrases.js";
import type { Feature } from "../feature.js";
import { eraseFromBreakers } from "./erase.js";
import { readBreaker } from "./options.js";
import { closeBreaker } from "./queries.js";
import { breakerOpen } from "./rule.js";
import { breakerTask } from "./task.js";
import { tripBreakers } from "./trip.js";

/** Stops starting the jobs of a type whose service is down, and ramps them up again when it is back. */
export const breaker = {
  jobOptions: { breaker: readBreaker },
  rules: [breakerOpen],
  erasure: { eraseQuotes: eraseFromBreakers },
  onEnding: tripBreakers,
  explainLimit(scope, { limit }, _rules, now) {
    if (limit?.source !== "breaker") return null;
    const opened = `The breaker of ${scopeLabel(scope)} opened at ${moment(isoTime(limit.since), now)}`;
    const state = `${opened}${limit.everyMs === null ? ", and is closing" : ""}.`;
    return {
      fact: limit.reason === null ? state : `${state} ${sentence(limit.reason)}`,
      next: `It closes by itself once jobs succeed. To close it now: ${switchCommand("resume", scope)}.`,
    };
  },
  *onResume(scope) {
    if (scope.kind !== "job" || !(yield* closeBreaker(scope.name))) return null;
    return {
      sentence: `Closed the breaker of ${scopeLabel(scope)}.`,
      clause: "closed its breaker",
      detail: "breaker open → closed",
    };
  },
  start: (db, { logger }) => ({ tasks: [breakerTask(db, logger)] }),
} satisfies Feature;

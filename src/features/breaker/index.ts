import { scopeLabel } from "../../admin/inspect/explain-holds.js";
import type { Feature } from "../feature.js";
import { eraseFromBreakers } from "./erase.js";
import { readBreaker } from "./options.js";
import { closeBreaker } from "./queries.js";
import { breakerOpen } from "./rule.js";
import { breakerTask } from "./task.js";
import { tripBreakers } from "./trip.js";
import { explainBreaker } from "./wording.js";

/** Stops starting the jobs of a type whose service is down, and ramps them up again when it is back. */
export const breaker = {
  jobOptions: { breaker: readBreaker },
  rules: [breakerOpen],
  erasure: { eraseQuotes: eraseFromBreakers },
  onEnding: tripBreakers,
  explainLimit: explainBreaker,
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

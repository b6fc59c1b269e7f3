import { isDrill } from "../engine/job/internal-names.js";
import type { AttemptObserver } from "../engine/run/attempt-log.js";

/** How the attempts of one `workOnce` have ended. */
export class OnceCounts {
  readonly totals = { succeeded: 0, retrying: 0, dead: 0, handedBack: 0, rescued: 0 };

  readonly observe: AttemptObserver = ({ name }, { outcome, error, next }) => {
    const { totals } = this;
    if (isDrill(name)) return;
    if (outcome === "lost") totals.rescued++;
    if (outcome === "succeeded") totals.succeeded++;
    else if (next?.state === "dead") totals.dead++;
    else if (outcome === "interrupted" || outcome === "unstarted") totals.handedBack++;
    else if (next?.state === "queued" && error && outcome !== "snoozed") totals.retrying++;
  };
}

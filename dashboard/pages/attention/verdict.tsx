import { useNow } from "../../state/clock.js";
import { isCurrent, type Overview, useOverview } from "../../state/overview.js";
import { counted } from "../../text/format.js";
import { look } from "../../text/looks.js";
import type { Look } from "../../ui/badge.js";
import { Emblem } from "../../ui/emblem.js";
import { Time } from "../../ui/time.js";

/** The page in one line. It is green only on a fresh answer from a system that a watchdog is checking. */
export function Verdict(overview: Overview) {
  const { status } = overview;
  // An answer goes stale with nothing else happening.
  useNow();
  const { label, advice, ...emblem } = judge(overview, isCurrent(useOverview()));
  return (
    <div class={status.healthy ? "verdict calm card" : "verdict"}>
      <Emblem {...emblem} />
      <div>
        <h2 aria-live="polite">{label}</h2>
        <p class="muted">
          {advice}{" "}
          {status.lastCheckAt !== null && (
            <>
              Last checked <Time at={status.lastCheckAt} />.
            </>
          )}
        </p>
      </div>
    </div>
  );
}

function judge({ status, problems, watched }: Overview, current: boolean): Look & { advice: string } {
  if (!current) {
    return {
      ...look("warn", "alert", "The current state is unknown"),
      advice: "Waiting for a fresh answer from the server.",
    };
  }
  if (!status.healthy) {
    const [incidents, others] = [status.openIncidents, problems.length];
    const parts = [
      incidents.length > 0 && counted(incidents.length, "open incident"),
      others > 0 && counted(others, incidents.length > 0 ? "other problem" : "problem"),
    ];
    const untaken = incidents.filter(({ acknowledged }) => !acknowledged).length;
    const grave = others > 0 || incidents.some(({ severity }) => severity === "error");
    const advice = untaken > 0 ? `${untaken} not acknowledged yet.` : "All acknowledged.";
    const label = parts.filter(Boolean).join(" and ");
    return {
      ...(grave ? look("bad", "error", label) : look("warn", "alert", label)),
      advice: incidents.length > 0 ? advice : "",
    };
  }
  if (!watched) {
    return {
      ...look("warn", "clock", "Nothing is being checked"),
      advice: "Start a worker or a watchdog, and this page fills in.",
    };
  }
  return { ...look("good", "check", "All is well"), advice: "Nothing needs you." };
}

import type { IncidentReport, InterventionView } from "../../state/api.js";
import { Facts } from "../../ui/facts.js";
import { Refs } from "../../ui/refs.js";
import { Time } from "../../ui/time.js";

export function IncidentFacts({ incident, most }: { incident: IncidentReport; most: number }) {
  const { feature, refs, deadLetters, jobIds, acknowledged, resolvedAt, resolvedBy } = incident;
  const affected =
    refs.length === 0 && feature === null ? (
      <span class="muted">Not recorded</span>
    ) : (
      <div class="row">
        {feature}
        <Refs refs={refs} most={most} partial={deadLetters > jobIds.length} />
      </div>
    );
  return (
    <Facts
      across
      wide={["Who is affected", "Alerts held back"]}
      facts={{
        "Who is affected": affected,
        Began: <Time at={incident.firstAt} />,
        Owner: incident.owner ?? <span class="muted">None set</span>,
        Acknowledged: acknowledged ? (
          <By {...acknowledged} />
        ) : (
          <span class="muted">{resolvedAt ? "No" : "Not yet"}</span>
        ),
        Resolved: resolvedAt && (resolvedBy ? <By {...resolvedBy} /> : <Time at={resolvedAt} />),
        "Alerts held back": incident.held,
      }}
    />
  );
}

function By({ by, at, reason }: InterventionView) {
  return (
    <>
      {by}, <Time at={at} />
      {reason && <p class="muted small">{reason}</p>}
    </>
  );
}

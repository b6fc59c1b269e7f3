import type { IncidentReport, IncidentView } from "../../state/api.js";
import { counted } from "../../text/format.js";
import { byUrgency } from "../../text/incidents.js";
import { Section } from "../../ui/section.js";
import { IncidentCard } from "../incident/card.js";
import { IncidentTable } from "../incidents/table.js";

/** Only the newest of the open incidents come with a report. The others are listed. */
export function OpenIncidents({ reports, open }: { reports: IncidentReport[]; open: IncidentView[] }) {
  if (open.length === 0) return null;
  const rest = open.filter(({ id }) => !reports.some((report) => report.id === id));
  return (
    <>
      <div class="stack">
        {byUrgency(reports).map((incident) => (
          <IncidentCard key={incident.id} incident={incident} />
        ))}
      </div>
      {rest.length > 0 && (
        <Section title={counted(rest.length, "more open incident")}>
          <IncidentTable incidents={rest} />
        </Section>
      )}
    </>
  );
}

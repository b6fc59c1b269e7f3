import { LiftSilence } from "../../actions/incident-actions.js";
import type { SilenceView, Status } from "../../state/api.js";
import { link } from "../../state/route.js";
import { counted } from "../../text/format.js";
import { Section } from "../../ui/section.js";
import { Time } from "../../ui/time.js";

/** What people have switched off. None of it is a problem, but "all is well" would mislead without it. */
export function Holds({ status: { limits, silences, schedules, monitors } }: { status: Status }) {
  const pauses = limits.flatMap((limit) =>
    limit.live.filter(({ source }) => source === "pause").map((pause) => ({ ...limit, pause })),
  );
  const resting = schedules.paused + monitors.filter(({ pause }) => pause).length;
  if (pauses.length + silences.length + resting === 0) return null;
  return (
    <Section title="Paused or silenced on purpose">
      <ul class="card divided">
        {pauses.map(({ kind, name, pause }) => (
          <li key={`${kind} ${name}`}>
            <a href={link("queues")}>{kind === "queue" ? `The queue ${name}` : (name ?? "Everything")}</a> was paused by{" "}
            {pause.by} <Time at={pause.since} />
            {pause.reason ? `: ${pause.reason}` : "."}
          </li>
        ))}
        {resting > 0 && (
          <li>
            <a href={link("schedules")}>{counted(resting, "schedule or monitor", "schedules or monitors")}</a>{" "}
            {resting === 1 ? "is" : "are"} paused.
          </li>
        )}
        {silences.map((silence) => (
          <li key={silence.id} class="row apart">
            <p>
              {silence.by} silenced {covered(silence)}: {silence.reason}{" "}
              <span class="muted">
                (ends <Time at={silence.until} />)
              </span>
            </p>
            <LiftSilence silence={silence} />
          </li>
        ))}
      </ul>
    </Section>
  );
}

function covered({ incident, rule, subject }: SilenceView): string {
  if (incident !== null) return `incident ${incident}`;
  return `${rule ?? "all"} alerts${subject === null ? "" : ` about ${subject}`}`;
}

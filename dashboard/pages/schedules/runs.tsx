import { link } from "../../state/route.js";
import { briefTime, counted } from "../../text/format.js";
import { Badge, type Look } from "../../ui/badge.js";
import { Icon } from "../../ui/icon.js";

export interface Run extends Look {
  at: string;
  /** How many alike it stands for. */
  count: number;
  note: string | null;
  jobId: string | null;
}

const RUNS_SHOWN = 20;

/** The latest runs as a strip, oldest on the left, which opens into a list. `runs` is newest first. */
export function Runs({ runs }: { runs: Run[] }) {
  const shown = runs.slice(0, RUNS_SHOWN);
  if (shown.length === 0) return <p class="muted small">No runs on record yet.</p>;
  const counts = new Map<string, number>();
  for (const { label, count } of shown) counts.set(label, (counts.get(label) ?? 0) + count);
  const tally = [...counts].map(([label, count]) => `${count} ${label.toLowerCase()}`).join(", ");
  return (
    <div class="stack tight">
      <ol class="strip" aria-hidden="true">
        {Array.from({ length: RUNS_SHOWN - shown.length }, (_, index) => (
          <li key={`unused ${index}`} class="unused" />
        ))}
        {shown.toReversed().map(({ tone, icon, label, at }, index) => (
          <li key={index} class={tone} title={`${label}, ${briefTime(at)}`}>
            <Icon name={icon} />
          </li>
        ))}
      </ol>
      <details>
        <summary>Recent runs: {tally}</summary>
        <ol class="divided small">
          {shown.map(({ at, count, note, jobId, ...look }, index) => (
            <li key={index} class="row">
              <Badge {...look} />
              {jobId === null ? briefTime(at) : <a href={link(`jobs/${jobId}`)}>{briefTime(at)}</a>}
              {count > 1 && <span>{counted(count, "run")} in a row</span>}
              {note && <span class="muted">{note}</span>}
            </li>
          ))}
        </ol>
      </details>
    </div>
  );
}

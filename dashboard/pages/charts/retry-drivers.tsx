import type { JobTypeStats } from "../../state/api.js";
import { type Filters, link } from "../../state/route.js";
import { number } from "../../text/format.js";
import { failuresOf, whichJobDrivesRetries } from "./answers.js";

const TYPES_SHOWN = 5;

export function RetryDrivers({ types, filters }: { types: JobTypeStats[]; filters: Filters }) {
  const failing = types.filter((type) => failuresOf(type) > 0).sort((a, b) => failuresOf(b) - failuresOf(a));
  const most = Math.max(...failing.map(failuresOf));
  return (
    <section class="card stack">
      <div>
        <h2>Which job drives the retries?</h2>
        <p class="muted">{whichJobDrivesRetries(failing)}</p>
      </div>
      <ol class="stack warn">
        {failing.slice(0, TYPES_SHOWN).map((type) => (
          <li key={type.name}>
            <div class="row apart">
              <a href={link("charts", { ...filters, name: type.name })}>{type.name}</a>
              <span class="small">
                <span class="muted">mostly {topError(type)} · </span>
                <strong>{number(failuresOf(type))}</strong>
              </span>
            </div>
            <progress value={failuresOf(type)} max={most} aria-label={`Failed attempts of ${type.name}`} />
          </li>
        ))}
      </ol>
    </section>
  );
}

function topError({ errors, lostAttempts }: JobTypeStats): string | undefined {
  return Object.entries({ ...errors, "lost workers": lostAttempts }).sort(([, a], [, b]) => b - a)[0]?.[0];
}

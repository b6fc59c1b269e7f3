import type { SetupChange } from "../state/api.js";
import { Section } from "../ui/section.js";
import { Time } from "../ui/time.js";

export function Changes({ changes }: { changes: SetupChange[] }) {
  if (changes.length === 0) return null;
  return (
    <Section title="Deploys and changes of configuration" hint="Each is marked with a triangle on the charts.">
      <ol class="card divided">
        {changes.map(({ id, at, description, differences }) => (
          <li key={id}>
            <div class="row apart">
              {description}
              <span class="muted small">
                <Time at={at} />
              </span>
            </div>
            {differences.length > 0 && (
              <details>
                <summary>What changed</summary>
                <pre>{differences.join("\n")}</pre>
              </details>
            )}
          </li>
        ))}
      </ol>
    </Section>
  );
}

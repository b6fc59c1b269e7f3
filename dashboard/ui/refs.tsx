import type { JobView } from "../state/api.js";
import { link } from "../state/route.js";

interface Props {
  refs: readonly JobView["refs"][];
  most?: number;
  /** `refs` is only a sample. */
  partial?: boolean;
}

/** Who is affected. Each one leads to all of their jobs. */
export function Refs({ refs, most = 4, partial }: Props) {
  const pairs = new Map(refs.flatMap((each) => Object.entries(each)).map((pair) => [pair.join("="), pair]));
  if (pairs.size === 0) return null;
  const hidden = pairs.size - most;
  return (
    <div class="refs">
      {[...pairs].slice(0, most).map(([ref, [name, value]]) => (
        <a key={ref} class="ref" href={value.includes("[redacted]") ? undefined : link("jobs", { ref })}>
          <span class="muted">{name}</span> {value}
        </a>
      ))}
      {(hidden > 0 || partial) && <span class="muted small">{partial ? "and others" : `and ${hidden} more`}</span>}
    </div>
  );
}

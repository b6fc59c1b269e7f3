import type { ComponentChildren } from "preact";

interface Props {
  /** By label. One that is null or false is left out. */
  facts: Record<string, ComponentChildren>;
  /** The labels of those that need two columns. */
  wide?: string[];
}

export function Facts({ facts, wide = [] }: Props) {
  return (
    <dl class="facts">
      {Object.entries(facts)
        .filter(([, value]) => value !== null && value !== undefined && value !== false)
        .map(([label, value]) => (
          <div key={label} class={wide.includes(label) ? "wide" : undefined}>
            <dt>{label}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}

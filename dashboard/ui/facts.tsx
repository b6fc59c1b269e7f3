import type { ComponentChildren } from "preact";

interface Props {
  /** By label. One that is null or false is left out. */
  facts: Record<string, ComponentChildren>;
  /** The labels of those that need two columns. */
  wide?: string[];
  /** It has the page's whole width, and a wide one takes half. */
  across?: boolean;
}

export function Facts({ facts, wide = [], across }: Props) {
  return (
    <dl class={across ? "facts across" : "facts"}>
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

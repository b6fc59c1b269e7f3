/** Headline figures by label. One that is null is left out. */
export function Tiles({ figures }: { figures: Record<string, string | null> }) {
  return (
    <dl class="tiles">
      {Object.entries(figures)
        .filter(([, value]) => value !== null)
        .map(([label, value]) => (
          <div key={label} class="card">
            <dt>{label}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}

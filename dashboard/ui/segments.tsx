interface Props {
  label: string;
  choices: { label: string; href: string; current: boolean }[];
}

/** A choice among a few views. They are links, so that each view has a URL. */
export function Segments({ label, choices }: Props) {
  return (
    <nav class="segments" aria-label={label}>
      {choices.map((choice) => (
        <a key={choice.label} href={choice.href} aria-current={choice.current ? "true" : undefined}>
          {choice.label}
        </a>
      ))}
    </nav>
  );
}

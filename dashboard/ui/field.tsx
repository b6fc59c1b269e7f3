import type { ComponentChildren } from "preact";
import { useId } from "preact/hooks";

interface Props {
  label: string;
  hint?: string;
  children(control: { id: string; "aria-describedby": string | undefined }): ComponentChildren;
}

export function Field({ label, hint, children }: Props) {
  const id = useId();
  const hintId = hint && `${id}-hint`;
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {children({ id, "aria-describedby": hintId })}
      {hint && (
        <p id={hintId} class="muted small">
          {hint}
        </p>
      )}
    </div>
  );
}

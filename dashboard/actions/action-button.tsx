import type { ComponentChildren, VNode } from "preact";
import { dialog } from "../state/overlays.js";
import { useIsOperator } from "../state/overview.js";

interface Props {
  opens: VNode;
  primary?: boolean;
  /** What it acts on, for a screen reader, where several buttons read alike. */
  about?: string;
  children: ComponentChildren;
}

/** Every change begins with one of these, and a viewer sees none. */
export function ActionButton({ opens, primary, about, children }: Props) {
  if (!useIsOperator()) return null;
  return (
    <button
      type="button"
      class={primary ? "button primary" : "button"}
      aria-haspopup="dialog"
      onClick={() => dialog.set(opens)}
    >
      {children}
      {about && <span class="unseen"> {about}</span>}
    </button>
  );
}

import type { ComponentChildren } from "preact";
import type { Tone } from "./badge.js";
import { Icon } from "./icon.js";

const icons = { bad: "error", warn: "alert", good: "check", busy: "info", plain: "info" } as const;

interface Props {
  tone: Tone;
  /** Screen readers say it as soon as it appears. */
  urgent?: boolean;
  children: ComponentChildren;
}

export function Notice({ tone, urgent, children }: Props) {
  return (
    <div class={`notice ${tone}`} role={urgent ? "alert" : undefined}>
      <Icon name={icons[tone]} />
      <div class="stack tight">{children}</div>
    </div>
  );
}

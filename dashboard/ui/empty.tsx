import type { ComponentChildren } from "preact";
import { Emblem } from "./emblem.js";
import type { IconName } from "./icon.js";

export function Empty({ icon, title, children }: { icon: IconName; title: string; children: ComponentChildren }) {
  return (
    <div class="card empty">
      <Emblem tone="plain" icon={icon} />
      <strong>{title}</strong>
      <p>{children}</p>
    </div>
  );
}

import type { Look } from "./badge.js";
import { Icon } from "./icon.js";

export function Emblem({ tone, icon }: Omit<Look, "label">) {
  return (
    <span class={`emblem ${tone}`}>
      <Icon name={icon} />
    </span>
  );
}

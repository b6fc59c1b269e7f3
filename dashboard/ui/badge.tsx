import { Icon, type IconName } from "./icon.js";

export type Tone = "bad" | "warn" | "good" | "busy" | "plain";

/** How a state is shown. Its colour always comes with a shape and a word. */
export interface Look {
  tone: Tone;
  icon: IconName;
  label: string;
}

export function Badge({ tone, icon, label }: Look) {
  return (
    <span class={`badge ${tone}`}>
      <Icon name={icon} />
      {label}
    </span>
  );
}

import type { ComponentProps } from "preact";

type Props = Pick<ComponentProps<"input">, "name" | "value" | "required" | "checked" | "onChange"> & {
  type: "checkbox" | "radio";
  label: string;
  hint: string;
};

export function Choice({ label, hint, ...input }: Props) {
  return (
    <label class="choice">
      <input {...input} />
      <span>
        {label}
        <small>{hint}</small>
      </span>
    </label>
  );
}

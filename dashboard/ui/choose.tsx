import { Field } from "./field.js";

interface Props {
  label: string;
  /** The label of choosing none. */
  any: string;
  /** Values, or pairs of a value and its label. */
  options: readonly (string | readonly [string, string])[];
  value: string | undefined;
  onChange(value: string | undefined): void;
}

export function Choose({ label, any, options, value = "", onChange }: Props) {
  const labels = new Map([
    ["", any],
    ...options.map((each) => (typeof each === "string" ? ([each, each] as const) : each)),
  ]);
  if (!labels.has(value)) labels.set(value, value);
  return (
    <Field label={label}>
      {(control) => (
        <select {...control} value={value} onChange={(event) => onChange(event.currentTarget.value || undefined)}>
          {[...labels].map(([each, text]) => (
            <option key={each} value={each}>
              {text}
            </option>
          ))}
        </select>
      )}
    </Field>
  );
}

import { Field } from "../ui/field.js";

const lengths = { "15m": "15 minutes", "1h": "1 hour", "8h": "8 hours", "1d": "1 day", "7d": "7 days" };

/** `endless` is the label of a choice with no end, if there is one. */
export function DurationField({ endless }: { endless?: string }) {
  return (
    <Field label="For how long">
      {(control) => (
        <select {...control} name="for">
          {endless && <option value="">{endless}</option>}
          {Object.entries(lengths).map(([value, label]) => (
            <option key={value} value={value}>
              {label}
            </option>
          ))}
        </select>
      )}
    </Field>
  );
}

export function chosenDuration(form: FormData): string | undefined {
  return String(form.get("for")) || undefined;
}

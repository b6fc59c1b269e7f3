import type { Refs } from "../../engine/job/new-job.js";
import { ERASED } from "../../engine/job/refs.js";

/** The ref's names stand in the audit log, and never its values. */
export function describeErasure(refs: Refs): string {
  return Object.keys(refs)
    .map((name) => `ref ${name}=${ERASED}`)
    .join(", ");
}

/** As the audit log names them in a selection. */
export function refLabels(refs: Refs): string[] {
  return Object.entries(refs).map(([name, value]) => `ref ${name}=${value}`);
}

/** Empties these parts of a selection, such as `ref account=7` or `key bill-7`. The id in `job 7` is none of them. */
export function withoutLabels(selection: string, labels: readonly string[]): string {
  const erased = labels.reduce(
    (rest, label) => rest.replace(`, ${label}, `, () => `, ${/^(key |ref [^=]*=)/.exec(label)?.[0]}${ERASED}, `),
    `, ${selection}, `,
  );
  return erased.slice(", ".length, -", ".length);
}

/** All that an audit entry about jobs has in quotes are steps, whose names can have quotes of their own. */
export function withoutStepNames(detail: string): string {
  const [first, last] = [detail.indexOf('"'), detail.lastIndexOf('"')];
  return first === last ? detail : `${detail.slice(0, first + 1)}${ERASED}${detail.slice(last)}`;
}

/** Replaces the values where they stand as whole words, so that erasing account 7 leaves account 70 alone. */
export function withoutValues(text: string, refs: Refs): string {
  return Object.values(refs).reduce((rest, value) => {
    const escaped = value.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
    return rest.replace(new RegExp(String.raw`(?<![\p{L}\p{N}_@.-])${escaped}(?![\p{L}\p{N}_@-]|\.\w)`, "giu"), ERASED);
  }, text);
}

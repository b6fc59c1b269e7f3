/*
 * A caller may change or reuse its objects as soon as a call has returned its promise. So a call that reads them only
 * after an `await` takes copies first.
 */
import type { Fields } from "../../base/collections.js";
import { copyOf, typeName } from "../../base/values/codec.js";

export function inputAsGiven(input: unknown): unknown {
  try {
    return copyOf(input);
  } catch {
    // It cannot be stored, which the check of the input will say with the job's name and the input's place.
    return input;
  }
}

export function optionsAsGiven<Options>(options: Options): Options {
  if (typeof options !== "object" || options === null || typeName(options) !== "Object") return options;
  const { refs, runAt } = options as Fields;
  return { ...options, refs: inputAsGiven(refs), runAt: inputAsGiven(runAt) };
}

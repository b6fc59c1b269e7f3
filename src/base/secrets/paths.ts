import { distance } from "fastest-levenshtein";
import { isContainer } from "../collections.js";
import { InvalidInputError } from "../errors.js";
import { cut } from "../text.js";
import { isSecretName } from "./names.js";

type Leaf = string | number | bigint | boolean | null | undefined | Date | Uint8Array;
type Below<Step extends string, Value, Depth extends unknown[]> =
  Step | `${Step}.${SecretPath<Value, [...Depth, unknown]>}`;

/** The dotted paths into a type. Below five levels, and where the type says nothing, any text will do. */
export type SecretPath<Value, Depth extends unknown[] = []> = unknown extends Value
  ? string
  : Value extends Leaf
    ? never
    : Depth["length"] extends 5
      ? string
      : Value extends readonly (infer Item)[]
        ? SecretPath<Item, [...Depth, unknown]> | Below<`${number}` | "*", Item, Depth>
        : [keyof Value] extends [never]
          ? string
          : { [Key in keyof Value & (string | number)]-?: Below<`${Key}` | "*", Value[Key], Depth> }[keyof Value &
              (string | number)];

/**
 * A path that matches nothing is fine, since the field may be optional. But if the input has a field of nearly that name,
 * the path is a slip, and the secret would be stored in the clear. `forms` are the input after and before its schema.
 */
export function refuseMisspeltPaths(paths: readonly string[], forms: readonly unknown[], what: string): void {
  for (const path of paths) {
    const near: string[] = [];
    if (forms.some((form) => follow(form, path.split("."), "", near, 0))) continue;
    const meant = near.find((each) => !paths.includes(each) && !isSecretName(each.slice(each.lastIndexOf(".") + 1)));
    if (meant === undefined) continue;
    throw new InvalidInputError(
      `${what} has no field "${path}", which the job lists under secrets, but it has "${cut(meant, 256)}". ` +
        "Correct the path. If both are fields of this job, list both, or give the missing one as null.",
    );
  }
}

/** Whether the steps lead to a field. On the way it collects the paths that would, with one step spelt otherwise. */
function follow(value: unknown, steps: readonly string[], at: string, near: string[] | null, level: number): boolean {
  const [step, ...rest] = steps;
  if (step === undefined) return true;
  if (!isContainer(value) || level > 64) return false;
  const into = (key: string, found: string[] | null) => follow(value[key], rest, `${at}${step}.`, found, level + 1);
  if (Array.isArray(value) && value.some((item) => follow(item, steps, at, near, level + 1))) return true;
  if (step === "*") return Object.keys(value).some((key) => into(key, near));
  if (Object.hasOwn(value, step)) return into(step, near);
  for (const key of near && !Array.isArray(value) ? Object.keys(value) : []) {
    if (isSlip(step, key) && into(key, null)) near?.push([`${at}${key}`, ...rest].join("."));
  }
  return false;
}

/** Stricter than `didYouMean`, because this refuses a job: "ssl" is no slip for "ssn", nor "phone2" for "phone1". */
function isSlip(declared: string, key: string): boolean {
  if (Math.abs(declared.length - key.length) > 8) return false;
  const [a, b] = [declared, key].map((name) => name.toLowerCase().replace(/[-_ ]/g, "")) as [string, string];
  if (a === b) return true;
  const longer = Math.max(a.length, b.length);
  if (a.replace(/\d/g, "") === b.replace(/\d/g, "")) return false;
  const edits = distance(a, b);
  if (edits === 2) return longer >= 10 || [...a].sort().join("") === [...b].sort().join("");
  return edits === 1 && longer >= 4;
}

type Element = string | number | null;

const NEEDS_ESCAPE = /["\\]/;

/** An array as PostgreSQL reads it. The driver's own way takes two replacements for every element, even a number. */
export function arrayLiteral(elements: readonly Element[]): string {
  return `{${elements.map(elementLiteral).join(",")}}`;
}

function elementLiteral(element: Element): string | number {
  if (typeof element !== "string") return element ?? "NULL";
  return `"${NEEDS_ESCAPE.test(element) ? element.replaceAll("\\", "\\\\").replaceAll('"', '\\"') : element}"`;
}

/** Only the first of the values if they are all the same, for a function that takes that to stand for all. */
export function onceIfSame<T>(values: readonly T[]): readonly T[] {
  return values.every((value) => value === values[0]) ? values.slice(0, 1) : values;
}

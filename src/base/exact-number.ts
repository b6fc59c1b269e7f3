const MOST_DIGITS_SHOWN = 100;

/** Whether a JSON number comes through a JavaScript number with all the digits that it was written with. */
export function isKeptExactly(literal: string): boolean {
  if (literal.length <= 15 && !/e/i.test(literal)) return true;
  const value = Number(literal);
  if (!Number.isFinite(value)) return false;
  const digits = significantDigits(literal);
  if (digits === significantDigits(String(value))) return true;
  // Other languages print 0.1 as 0.10000000000000001. That is the same number, unlike a large id with a new ending.
  if (digits.length > MOST_DIGITS_SHOWN || Math.abs(value) > Number.MAX_SAFE_INTEGER) return false;
  return digits === significantDigits(value.toPrecision(digits.length));
}

function significantDigits(literal: string): string {
  const digits = literal.replace(/e.*/i, "").replace(/\D/g, "");
  let end = digits.length;
  while (digits[end - 1] === "0") end--;
  return digits.slice(0, end).replace(/^0+/, "");
}

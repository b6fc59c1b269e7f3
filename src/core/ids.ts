const MAX_ID = 2n ** 63n - 1n;

/** The id as the database writes it, or null for what no row can have. A number past 2^53 has lost its last digits. */
export function toId(value: unknown): string | null {
  const text = typeof value === "bigint" || Number.isSafeInteger(value) ? String(value) : value;
  return typeof text === "string" && /^[1-9]\d{0,18}$/.test(text) && BigInt(text) <= MAX_ID ? text : null;
}

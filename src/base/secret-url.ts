import { UsageError } from "./errors.js";

/** An HTTP URL that no message may repeat. */
export function readSecretUrl(value: unknown, what: string): URL {
  if (value === undefined || value === null || value === "") {
    throw new UsageError(
      `${what} is missing. If it comes from an environment variable, check that the variable is set.`,
    );
  }
  const text = typeof value === "string" || value instanceof URL ? String(value) : "";
  if (!/^\s*https?:\/\//i.test(text) || !URL.canParse(text)) {
    throw new UsageError(
      `${what} is not an HTTP URL. Write it like "https://example.com/alerts". It is not shown, as it may hold a secret.`,
    );
  }
  return new URL(text);
}

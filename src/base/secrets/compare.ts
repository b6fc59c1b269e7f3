import { createHash, timingSafeEqual } from "node:crypto";

/** In constant time. Comparing digests hides the secret's length too. */
export function isSameSecret(given: string, secret: string): boolean {
  const digest = (text: string) => createHash("sha256").update(text).digest();
  return timingSafeEqual(digest(given), digest(secret));
}

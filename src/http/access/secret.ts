import { createHash, timingSafeEqual } from "node:crypto";

/** In constant time. Comparing digests hides the secret's length too. */
export function isSameSecret(given: string, secret: string): boolean {
  return timingSafeEqual(digest(given), digest(secret));
}

function digest(text: string): Buffer {
  return createHash("sha256").update(text).digest();
}

import { isIPv6 } from "node:net";
import { type Bucket, tokensIn } from "../../base/token-bucket.js";
import { Refusal, retryAfter } from "../refusal.js";
import type { Token } from "./tokens.js";

const WRONG_GUESSES: Bucket = { everyMs: 6_000, capacity: 10 };
const MAX_SENDERS = 10_000;
const BEYOND_GUESSING_CHARS = 32;

/** Throttles wrong tokens by the connection's address. A header would be the sender's own choice. */
export class Guesses {
  readonly #emptyAt = new Map<string, number>();
  /** The senders that each token has been accepted from. */
  readonly #regulars = new Map<Token, Set<string>>();

  /**
   * While a sender is throttled, its right guess is refused like a wrong one. Behind a proxy everybody has one address,
   * so two kinds of token are let through all the same: one that is in use from there, and one too long to guess.
   */
  judge(address: string | undefined, token: Token | undefined, now = performance.now()): Token | undefined {
    const sender = senderOf(address);
    const left = tokensIn(WRONG_GUESSES, this.#emptyAt.get(sender) ?? null, now);
    const exempt = token && (token.token.length >= BEYOND_GUESSING_CHARS || this.#regulars.get(token)?.has(sender));
    if (left < 1 && !exempt) {
      const message = "Too many wrong tokens have come from this address. Wait a few seconds, and try again.";
      throw new Refusal("throttled", message, retryAfter((1 - left) * WRONG_GUESSES.everyMs));
    }
    if (token) this.#regulars.set(token, trim((this.#regulars.get(token) ?? new Set<string>()).add(sender)));
    else trim(this.#emptyAt.set(sender, now - (left - 1) * WRONG_GUESSES.everyMs));
    return token;
  }
}

function trim<Senders extends Set<string> | Map<string, number>>(senders: Senders): Senders {
  const [oldest] = senders.size > MAX_SENDERS ? senders.keys() : [];
  if (oldest !== undefined) senders.delete(oldest);
  return senders;
}

/** One subscriber has a whole /64 of IPv6 addresses. */
function senderOf(address = ""): string {
  if (!isIPv6(address) || address.includes(".")) return address;
  const [head = [], tail = []] = address.split("::").map((part) => part.split(":").filter(Boolean));
  return [...head, ...Array(8 - head.length - tail.length).fill("0"), ...tail].slice(0, 4).join(":");
}

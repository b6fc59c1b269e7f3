import { isIPv6 } from "node:net";
import { UsageError } from "../../base/errors.js";
import { readList, readOptions } from "../../base/options.js";
import { isSameSecret } from "../../base/secrets/compare.js";
import { type Bucket, tokensIn } from "../../base/token-bucket.js";
import { Refusal, retryAfter } from "../refusal.js";
import { type Identity, readIdentity, roles } from "./rights.js";

/** A bearer token, and whom it stands for. */
export interface Token extends Identity {
  /** The secret: at least 16 characters. */
  token: string;
}

const MIN_CHARS = 16;
const MAKE_ONE = '"openssl rand -hex 24" makes one.';
const WRONG_GUESSES: Bucket = { everyMs: 6_000, capacity: 10 };
const MAX_SENDERS = 10_000;
const BEYOND_GUESSING_CHARS = 32;

export function readTokens(value: unknown): Token[] {
  return distinct(
    readList(value, "tokens", (item, what) => {
      const given = readOptions(item, what, ["name", "role", "token"]);
      return { ...readIdentity(given, what), token: readSecret(given.token, `${what}: token`) };
    }),
  );
}

/** `JOBWARDEN_TOKEN` is an operator's. `JOBWARDEN_TOKENS` lists `NAME:ROLE:TOKEN`, with commas or line breaks between. */
export function tokensFromEnv(env: Record<string, string | undefined> = process.env): Token[] {
  const entries = (env.JOBWARDEN_TOKENS ?? "").split(/[,\n]/).filter((entry) => entry.trim() !== "");
  const tokens = entries.map((entry, index): Token => {
    const what = `JOBWARDEN_TOKENS, entry ${index + 1}`;
    const [name, role, ...secret] = entry.trim().split(":");
    // No part is repeated in the message, because in a wrong entry any part may be the secret.
    if (!name || !roles.some((known) => known === role)) {
      throw new UsageError(`${what} must be NAME:ROLE:TOKEN, and ROLE one of ${roles.join(", ")}.`);
    }
    return { ...readIdentity({ name, role }, what), token: readSecret(secret.join(":"), `The token of ${what}`) };
  });
  const main = env.JOBWARDEN_TOKEN?.trim();
  if (main) tokens.unshift({ name: "operator", role: "operator", token: readSecret(main, "JOBWARDEN_TOKEN") });
  return distinct(tokens);
}

/** Every token is compared, so the time taken does not tell which one matched. */
export function findToken(tokens: readonly Token[], given: string): Token | undefined {
  return tokens.filter(({ token }) => isSameSecret(given, token))[0];
}

function readSecret(value: unknown, what: string): string {
  if (typeof value !== "string" || value.length < MIN_CHARS) {
    throw new UsageError(`${what} must have at least ${MIN_CHARS} characters, or it could be guessed. ${MAKE_ONE}`);
  }
  if (/^[!-~]{1,1024}$/.test(value)) return value;
  throw new UsageError(`${what} travels in a header, so it takes up to 1,024 ASCII characters, no spaces. ${MAKE_ONE}`);
}

/** A name may have two tokens, so that one can replace the other without a gap. */
function distinct(tokens: Token[]): Token[] {
  for (const each of tokens) {
    const first = tokens.find(({ token }) => token === each.token) ?? each;
    if (first === each) continue;
    throw new UsageError(`"${first.name}" and "${each.name}" have the same token. Give each its own.`);
  }
  return tokens;
}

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

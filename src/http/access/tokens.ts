import { UsageError } from "../../base/errors.js";
import { readList, readOptions } from "../../base/options.js";
import { type Identity, readIdentity, roles } from "./rights.js";
import { isSameSecret } from "./secret.js";

/** A bearer token, and whom it stands for. */
export interface Token extends Identity {
  /** The secret: at least 16 characters. */
  token: string;
}

const MIN_CHARS = 16;
const MAKE_ONE = '"openssl rand -hex 24" makes one.';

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

import { createHmac } from "node:crypto";
import { isSameSecret } from "./secret.js";
import type { Token } from "./tokens.js";

const NAME = "jobwarden_session";
const LIFE_SECONDS = 7 * 86_400;
const SESSIONS = new RegExp(`(?:^|;\\s*)${NAME}(?:_\\d+)?=(\\d{1,12})\\.([\\w-]+)`, "g");

/** Signed with the token itself: every server that has the token accepts it, and none does once the token is gone. */
export function sessionCookie(request: Request, token: Token): string {
  const ends = `${Math.floor(Date.now() / 1000) + LIFE_SECONDS}`;
  return cookie(request, `${ends}.${signature(token, ends)}`, LIFE_SECONDS);
}

export function endedSessionCookie(request: Request): string {
  return cookie(request, "", 0);
}

/** A browser sends several when there are dashboards at nested paths or on other ports. */
export function tokenOfSession(request: Request, tokens: readonly Token[]): Token | undefined {
  const sessions = [...(request.headers.get("Cookie") ?? "").matchAll(SESSIONS)].slice(-10);
  return tokens.find((token) =>
    sessions.some(
      ([, ends = "", given = ""]) => Number(ends) * 1000 > Date.now() && isSameSecret(given, signature(token, ends)),
    ),
  );
}

function signature({ name, token }: Token, ends: string): string {
  return createHmac("sha256", token).update(`jobwarden session\n${ends}\n${name}`).digest("base64url");
}

/**
 * Without a `Path`, it belongs to the folder of the login page as the browser sees it, whatever a proxy strips.
 * `Strict` would keep it from a link in an alert.
 */
function cookie({ url, headers }: Request, value: string, seconds: number): string {
  const secure = [url, headers.get("Origin"), headers.get("X-Forwarded-Proto")].some((each) =>
    each?.startsWith("https"),
  );
  // Cookies ignore ports, so two dashboards on one host would otherwise log each other out.
  const { port } = new URL(url);
  return `${NAME}${port && `_${port}`}=${value}; Max-Age=${seconds}; HttpOnly; SameSite=Lax${secure ? "; Secure" : ""}`;
}

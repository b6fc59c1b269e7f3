import { Hono } from "hono";
import { isJson, readBody, readJson } from "../body.js";
import { loginPageRoutes } from "../dashboard.js";
import { Refusal } from "../refusal.js";
import { refuseCrossSite } from "./cross-site.js";
import { type AppEnv, addressOf, admitBearer, bearerOf, type Gate } from "./gate.js";
import { Guesses } from "./guesses.js";
import { requireRight } from "./rights.js";
import { isSameSecret } from "./secret.js";
import { endedSessionCookie, sessionCookie, tokenOfSession } from "./session-cookie.js";
import { findToken, type Token } from "./tokens.js";

const MAX_LOGIN_BYTES = 4096;

/** Whoever brings the code first is logged in with the token, which nobody is told. */
export interface OneTimeLink {
  code: string;
  token: Token;
}

export function loginGate(tokens: readonly Token[], link?: OneTimeLink): Gate {
  const guesses = new Guesses();
  const signers = link ? [...tokens, link.token] : tokens;
  let unused = link;

  function admit(given: string, host: unknown): Token {
    const token = guesses.judge(addressOf(host), findToken(tokens, given));
    if (token) {
      requireRight(token, "read");
      return token;
    }
    throw new Refusal(
      "unauthenticated",
      link
        ? "This server has no tokens. Open the link that it printed at its start, or start it again for a new one."
        : "This token is not known here. Check it, and try again.",
    );
  }

  const routes = new Hono<AppEnv>()
    .get("/login", async (c, next) => {
      const code = c.req.query("code");
      if (code === undefined) return await next();
      if (unused && c.req.method === "GET" && isSameSecret(code, unused.code)) {
        c.header("Set-Cookie", sessionCookie(c.req.raw, unused.token));
        unused = undefined;
      }
      // A spent link leads on too: to the dashboard in the browser that spent it, and to the login in any other.
      return c.redirect("./", 303);
    })
    .post("/login", async (c) => {
      const request = c.req.raw;
      refuseCrossSite(request);
      c.header("Set-Cookie", sessionCookie(request, admit(await readGivenToken(request), c.env.host)));
      return isJson(request) ? c.body(null, 204) : c.redirect("./", 303);
    })
    .post("/logout", (c) => {
      refuseCrossSite(c.req.raw);
      return c.body(null, 204, { "Set-Cookie": endedSessionCookie(c.req.raw) });
    })
    .route("/", loginPageRoutes());

  return {
    loginRoutes: routes,
    async identify(request, host) {
      const bearer = bearerOf(request);
      const token = bearer === undefined ? undefined : findToken(tokens, bearer);
      // A proxy with a login of its own may add its bearer token to a browser's requests.
      const session = token ? undefined : tokenOfSession(request, signers);
      if (session) return { name: session.name, role: session.role, via: "session" };
      return bearer === undefined ? null : admitBearer(guesses, token, host);
    },
  };
}

async function readGivenToken(request: Request): Promise<string> {
  const token = isJson(request)
    ? ((await readJson(request, MAX_LOGIN_BYTES)) as { token?: unknown } | null)?.token
    : new URLSearchParams(await readBody(request, MAX_LOGIN_BYTES)).get("token");
  if (typeof token === "string") return token.trim();
  throw new Refusal("bad-request", 'A login needs the field "token".');
}

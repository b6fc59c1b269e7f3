import type { Hono } from "hono";
import { messageOf } from "../../base/errors.js";
import { Refusal } from "../refusal.js";
import { Guesses } from "./guesses.js";
import { type Identity, readIdentity } from "./rights.js";
import { findToken, type Token } from "./tokens.js";

export interface Caller extends Identity {
  via: "bearer" | "session" | "host";
}

/** `host` is what the framework knows of the request, such as Express's `req`. */
export type AppEnv = { Bindings: { host: unknown }; Variables: { caller: Caller } };

/** How callers become known: through our own login page, or through the host's login. */
export interface Gate {
  /** A response is the host's own answer to a stranger. */
  identify(request: Request, host: unknown): Promise<Caller | Response | null>;
  /** The open routes that log in and out. Without them, the login is the host's. */
  loginRoutes?: Hono<AppEnv>;
}

type Verdict = Identity | Response | null | undefined | false;

/** Says who sends a request. Nothing refuses it with 401, and a response, such as a redirect, is sent as it is. */
export type Authorize<Host> = (request: Request, host: Host) => Verdict | Promise<Verdict>;

export function hostGate<Host>(authorize: Authorize<Host>, tokens: readonly Token[]): Gate {
  const guesses = new Guesses();
  return {
    async identify(request, host) {
      const bearer = bearerOf(request);
      const token = bearer === undefined ? undefined : findToken(tokens, bearer);
      // A bearer token that is none of ours may be one of the host's.
      const caller = token ? null : await ask(authorize, request, host as Host);
      if (caller && !(caller instanceof Response)) return caller;
      return bearer === undefined ? caller : admitBearer(guesses, token, host);
    },
  };
}

async function ask<Host>(authorize: Authorize<Host>, request: Request, host: Host): Promise<Caller | Response | null> {
  try {
    const verdict = await authorize(request, host);
    if (!verdict) return null;
    // Not `instanceof`: some servers put a class of their own in place of the global one.
    if (typeof verdict === "object" && "headers" in verdict) return new Response(verdict.body, verdict);
    return { ...readIdentity(verdict, "Its answer must be { name, role }"), via: "host" };
  } catch (cause) {
    // A plain error, so that the caller gets a 500 and the message goes to the log.
    throw new Error(`authorize failed. ${messageOf(cause)}`, { cause });
  }
}

export function bearerOf(request: Request): string | undefined {
  return /^Bearer +(.*)/i.exec(request.headers.get("Authorization") ?? "")?.[1];
}

export function admitBearer(guesses: Guesses, token: Token | undefined, host: unknown): Caller {
  const admitted = guesses.judge(addressOf(host), token);
  if (admitted) return { name: admitted.name, role: admitted.role, via: "bearer" };
  throw new Refusal("unauthenticated", "This token is not known here. Check it against the server's tokens.");
}

/** Where the framework does not tell, all senders count as one. */
export function addressOf(host: unknown): string | undefined {
  return (host as { socket?: { remoteAddress?: string } } | undefined)?.socket?.remoteAddress;
}
